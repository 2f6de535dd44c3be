//! Table formats, whose log says which files and rows are current. We read no such log, so they are refused.

use std::io::ErrorKind;

use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::store::Location;

pub struct TableFormat {
    name: &'static str,
    /// `None` if the log is kept elsewhere.
    pub log: Option<Log>,
    /// Whether a file of this name is found only among the data files of such a table.
    pub is_own_file: fn(&str) -> bool,
    /// How to export the current rows. `TABLE` stands for the table's folder.
    export: &'static str,
}

pub struct Log {
    /// The folder's name, directly in the table's folder.
    pub folder: &'static str,
    /// Whether a file of this name in that folder shows it to be the log.
    pub has_file: fn(&str) -> bool,
    /// Whether the table may keep data in this folder, given as its path below the table with a final slash.
    pub may_hold_data: fn(&str) -> bool,
}

pub static TABLE_FORMATS: [TableFormat; 7] = [
    TableFormat {
        name: "a Delta Lake table",
        // With column mapping, data files are in folders that have two random characters for a name.
        log: Some(Log {
            folder: "_delta_log",
            has_file: |_| true,
            may_hold_data: |path| is_partition(path) || path.len() == "xy/".len(),
        }),
        is_own_file: |_| false,
        export: "in DuckDB: COPY (FROM delta_scan('TABLE')) TO 'export.parquet'",
    },
    TableFormat {
        name: "an Iceberg table",
        log: Some(Log {
            folder: "metadata",
            has_file: is_iceberg_metadata,
            may_hold_data: |path| path.starts_with("data/") || is_partition(path),
        }),
        is_own_file: |_| false,
        export: "in Spark, through its catalog: spark.table(NAME).write.parquet('export'), or with pyiceberg",
    },
    TableFormat {
        name: "a Hudi table",
        log: Some(Log { folder: ".hoodie", has_file: |_| true, may_hold_data: is_partition }),
        is_own_file: |name| name.starts_with(".hoodie_partition_metadata"),
        export: "in Spark: spark.read.format('hudi').load('TABLE').write.parquet('export')",
    },
    TableFormat {
        name: "a Paimon table",
        log: Some(Log {
            folder: "schema",
            has_file: |name| name.strip_prefix("schema-").is_some_and(|id| id.parse::<u64>().is_ok()),
            may_hold_data: |path| path.starts_with("bucket-") || is_partition(path),
        }),
        is_own_file: |_| false,
        export: "in Spark: spark.read.format('paimon').load('TABLE').write.parquet('export')",
    },
    TableFormat {
        name: "a Lance table",
        log: Some(Log {
            folder: "_versions",
            has_file: |name| name.ends_with(".manifest"),
            may_hold_data: |path| path == "data/",
        }),
        is_own_file: |_| false,
        export: "in Python: pyarrow.parquet.write_table(lance.dataset('TABLE').to_table(), 'export.parquet')",
    },
    TableFormat {
        name: "a DuckLake table",
        log: None,
        is_own_file: is_ducklake_file,
        export: "in DuckDB, with the ducklake attached: COPY (FROM LAKE.NAME) TO 'export.parquet'",
    },
    TableFormat {
        name: "the output of Spark Structured Streaming",
        log: Some(Log { folder: "_spark_metadata", has_file: |_| true, may_hold_data: is_partition }),
        is_own_file: |_| false,
        export: "in Spark, with the stream's FORMAT: spark.read.format(FORMAT).load('TABLE').write.parquet('export')",
    },
];

impl TableFormat {
    pub fn has_log_in(&self, table: &Location, cancel: &Cancel) -> Result<bool> {
        let Some(log) = &self.log else { return Ok(false) };
        match table.join(log.folder).list_names(cancel) {
            Err(error) if error.is_io(ErrorKind::NotADirectory) => Ok(false),
            names => Ok(names?.iter().any(|name| (log.has_file)(name))),
        }
    }

    pub fn refusal(&self, folder: &Location) -> Error {
        let (name, export) = (self.name, self.export.replace("TABLE", &folder.to_string()));
        Error::usage(format!(
            "{folder} holds {name}, whose files may have rows that were deleted, replaced or never committed. \
             Export its current rows to Parquet outside it, and read that; for example {export}"
        ))
    }
}

/// Whether the first folder of `path` is a Hive partition, such as `lang=en`.
fn is_partition(path: &str) -> bool {
    path.split('/').next().is_some_and(|first| first.contains('='))
}

/// `v3.metadata.json` or `00003-UUID.metadata.json`, with `.gz` before or after that suffix if it is compressed.
fn is_iceberg_metadata(name: &str) -> bool {
    let Some(stem) = name.trim_end_matches(".gz").strip_suffix(".metadata.json") else { return false };
    is_hex_and_dashes(stem.trim_end_matches(".gz").trim_start_matches('v'))
}

/// `ducklake-UUID.parquet`, or `ducklake-UUID-delete.parquet` for a list of deleted rows.
fn is_ducklake_file(name: &str) -> bool {
    const UUID_LEN: usize = 36;
    let Some(stem) = name.strip_prefix("ducklake-").and_then(|rest| rest.strip_suffix(".parquet")) else {
        return false;
    };
    stem.get(..UUID_LEN).is_some_and(is_hex_and_dashes)
}

fn is_hex_and_dashes(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}
