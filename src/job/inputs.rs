//! Lists a pipeline's input files. Each gets a relative name, from which its outputs' names are made.

use std::collections::BTreeMap;

use super::folder::OutputFolder;
use super::json::digest;
use super::name_list::abbreviated;
use super::record::RecordedInput;
use super::upstream_names;
use crate::cancel::Cancel;
use crate::discovery::{self, Selection, Unfinished};
use crate::error::{Error, Result};
use crate::pipeline::{InputPath, PipelineFile};
use crate::plan::{InputTable, Pins};
use crate::source;
use crate::store::{self, Entry, FindOptions, Location};

const UNLISTED: &str = "not read, because their folder's table of contents does not list them";

#[derive(Default)]
pub struct InputFiles {
    /// By name, which is the file's path below `root`, after the name of its `[[input]]` and a slash. An error stands
    /// for a file that cannot be opened.
    pub files: BTreeMap<String, Result<Entry>>,
    /// The input paths, absolute and sorted.
    pub paths: Vec<String>,
    /// The common parent folder of the input paths. If that is another pipeline's output, it is its `data/`. Each
    /// `[[input]]` has its own, and they are joined by commas.
    pub root: String,
    /// The commits of the input paths that are on the Hub.
    pub pins: Pins,
    /// The input paths that are outputs of other pipelines.
    pub outputs: Vec<Location>,
    /// Files in a format that we do not read.
    ignored: Vec<String>,
    /// Files that their folder's table of contents does not list.
    unlisted: Vec<String>,
    /// The first input path that gave no file, and the ignored files that it has.
    first_empty_path: Option<(InputPath, Vec<String>)>,
}

impl InputFiles {
    /// Like [`Self::list`], but fails if any of the paths gives no file.
    pub fn find(pipeline: &PipelineFile, pins: &Pins, cancel: &Cancel) -> Result<Self> {
        // Checked now, because a failure to split a file would count as a fault of that file.
        source::part_bytes()?;
        let inputs = Self::list(pipeline, pins, cancel)?;
        let Some((path, ignored)) = &inputs.first_empty_path else { return Ok(inputs) };
        let hint = match ignored.as_slice() {
            [] if !inputs.unlisted.is_empty() => format!("{UNLISTED}: {}", abbreviated(&inputs.unlisted)),
            [] if store::is_pattern(&path.as_written) => "this glob matches nothing".to_owned(),
            [] if location(path)?.lookup()?.is_some() => "the folder has no files, hidden ones aside".to_owned(),
            [] => "there is no such file or folder".to_owned(),
            ignored => format!("names must end in .parquet, .jsonl, .json or .arrow; found {}", with_refusal(ignored)),
        };
        Err(pipeline.input_mistake(path, &format!("no input files in {}", location(path)?), &hint))
    }

    /// Names the files that are left out.
    pub fn warning(&self) -> Option<String> {
        let lists = [
            ("not read, because of their suffix", with_refusal(&self.ignored)),
            (UNLISTED, abbreviated(&self.unlisted)),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        lists.map(|(why, names)| format!("{why}: {names}")).reduce(|a, b| format!("{a}; {b}"))
    }

    /// Lists the files of all input paths, leaving out the pipeline's own output. `pins` are those of earlier runs.
    pub fn list(pipeline: &PipelineFile, pins: &Pins, cancel: &Cancel) -> Result<Self> {
        let tables = pipeline.input_tables();
        if !tables.are_named() {
            return Self::list_table(pipeline, 0, pins, cancel);
        }
        let (mut all, mut files, mut roots) = (Self::default(), Vec::new(), Vec::new());
        for (index, table) in tables.all().iter().enumerate() {
            // Two tables that name one revision on the Hub must get the same commit.
            let known = pins.clone().into_iter().chain(all.pins.clone()).collect();
            let listed = Self::list_table(pipeline, index, &known, cancel)?;
            let prefixed = |name: String| table.prefix() + &name;
            files.extend(listed.files.into_iter().map(|(name, file)| (prefixed(name), file)));
            all.ignored.extend(listed.ignored.into_iter().map(prefixed));
            all.unlisted.extend(listed.unlisted.into_iter().map(prefixed));
            all.paths.extend(listed.paths);
            all.outputs.extend(listed.outputs);
            all.pins.extend(listed.pins);
            all.first_empty_path = all.first_empty_path.or(listed.first_empty_path);
            roots.push(listed.root);
        }
        all.paths.sort();
        all.paths.dedup();
        Ok(Self { files: BTreeMap::from_iter(files), root: roots.join(", "), ..all })
    }

    /// Lists the table at `index` as if it were a lone `[input]`.
    fn list_table(pipeline: &PipelineFile, index: usize, pins: &Pins, cancel: &Cancel) -> Result<Self> {
        let input_paths = pipeline.input_paths(index);
        let found = input_paths.iter().map(|path| find_files(pipeline, path, pins, cancel));
        let found: Vec<Selection> = found.collect::<Result<_>>()?;
        let first_empty_path = found.iter().position(|found| found.files.is_empty());
        let first_empty_path = first_empty_path.map(|index| (input_paths[index].clone(), found[index].ignored.clone()));

        let roots = found.iter().map(|found| Ok(found.root.absolute()?.to_string())).collect::<Result<Vec<_>>>()?;
        let roots: Vec<Vec<&str>> = roots.iter().map(|root| root.trim_end_matches('/').split('/').collect()).collect();
        let first = roots.first().map_or(&[][..], Vec::as_slice);
        let common_depth =
            (0..first.len()).take_while(|&at| roots.iter().all(|root| root.get(at) == first.get(at))).count();

        let paths = input_paths.iter().map(|path| Ok(location(path)?.absolute()?.to_string()));
        let mut paths: Vec<String> = paths.collect::<Result<_>>()?;
        paths.sort();
        paths.dedup();

        let root = first[..common_depth].join("/") + "/";
        let pins = found.iter().flat_map(|found| found.pins.clone()).collect();
        let is_upstream = found.iter().zip(&roots).any(|(found, root)| found.is_output && root.len() == common_depth);
        let outputs = found.iter().filter(|found| found.is_output).map(|found| found.root.clone()).collect();
        let mut inputs = Self { paths, root, pins, outputs, first_empty_path, ..Self::default() };
        let mut all_files = Vec::new();
        for (found, root) in found.into_iter().zip(&roots) {
            let below = root[common_depth..].iter().filter(|component| !matches!(**component, "" | "s3:" | "hf:"));
            let prefix: String = below.map(|component| format!("{component}/")).collect();
            all_files.extend(found.files.into_iter().map(|(name, file)| ([&*prefix, &name].concat(), file)));
            inputs.ignored.extend(found.ignored.into_iter().map(|name| format!("{prefix}{name}")));
            inputs.unlisted.extend(found.unlisted.into_iter().map(|name| format!("{prefix}{name}")));
        }
        // Building the map at once fills its nodes. Inserting sorted names one by one would leave each half empty.
        inputs.files = BTreeMap::from_iter(all_files);
        if is_upstream {
            // Version 0.1 had no `[[input]]`, so it began no output that has one.
            let output = pipeline.output().ok().filter(|_| !pipeline.input_tables().are_named());
            let folder = output.map(|output| OutputFolder::new(output, cancel));
            upstream_names::strip_data_prefix(&mut inputs, folder.as_ref())?;
        }
        Ok(inputs)
    }

    pub fn of_table(&self, table: &InputTable) -> impl Iterator<Item = (&String, &Result<Entry>)> {
        let prefix = table.prefix();
        self.files.range(prefix.clone()..).take_while(move |(name, _)| name.starts_with(&prefix))
    }

    /// The names and entries of the files that can be opened.
    pub fn readable(&self) -> impl Iterator<Item = (&str, &Entry)> {
        self.files.iter().filter_map(|(name, file)| Some((name.as_str(), file.as_ref().ok()?)))
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.files.get(name)?.as_ref().ok()
    }

    /// Whether the file that a record was made from is still among the inputs, unchanged.
    pub fn has_unchanged(&self, input: &RecordedInput) -> bool {
        self.entry(&input.name).is_some_and(|entry| entry.identity == input.identity)
    }

    pub fn bytes(&self) -> u64 {
        self.files.values().flatten().map(|entry| entry.size).sum()
    }

    pub fn paths_digest(&self) -> String {
        digest(self.paths.join("\n"))
    }

    /// A digest that changes when any file is added, removed or changed.
    pub fn listing_digest(&self) -> String {
        let identities = self.files.iter().map(|(name, file)| (name, file.as_ref().ok().map(|entry| &entry.identity)));
        digest(serde_json::to_vec(&identities.collect::<Vec<_>>()).expect("strings always encode as JSON"))
    }
}

/// Lists the names. For the first whose reason is known, it adds why that file is not read and what to do.
fn with_refusal(names: &[String]) -> String {
    let notes = "beside other inputs it is taken for notes on the data; name it or use a glob to read it";
    let why = |name: &str| source::refusal_by_name(name).or(source::may_be_metadata(name).then_some(notes));
    let refusal = names.iter().find_map(|name| Some(format!(" ({name}: {})", why(name)?)));
    abbreviated(names) + &refusal.unwrap_or_default()
}

/// An input's name without its suffixes. A file that the user named directly may have no suffix that we know.
pub fn stem(name: &str) -> &str {
    let start = name.rfind('/').map_or(0, |slash| slash + 1);
    source::output_stem(&name[start..]).map_or(name, |stem| &name[..start + stem.len()])
}

fn location(path: &InputPath) -> Result<Location> {
    Ok(match Location::parse(&path.as_written)? {
        Location::Local(spelled) => Location::Local(path.base.join(spelled)),
        remote => remote,
    })
}

fn find_files(pipeline: &PipelineFile, path: &InputPath, pins: &Pins, cancel: &Cancel) -> Result<Selection> {
    let mistake = |hint: &str| pipeline.input_mistake(path, "this input path cannot be used", hint);
    let locate = |error| match error {
        Error::Usage(hint) => mistake(&hint.to_string()),
        other => other,
    };
    let find = |options: &FindOptions| store::find(&path.base, &path.as_written, options).map_err(locate);
    let folder = pipeline.output().ok().map(|output| OutputFolder::new(output, cancel));
    let written =
        Vec::from_iter(folder.iter().flat_map(|folder| [folder.data(), folder.metadata(), folder.rejected()]));
    let output_folders = Vec::from_iter(written.iter().chain(folder.as_ref().map(|folder| &folder.root)).cloned());
    let wanted = |name: &str| source::output_stem(name).is_some();
    let mut options = FindOptions { wanted: &wanted, except: &output_folders, pins, cancel };
    let mut found = find(&options)?;
    if let Some(output) = written.iter().find(|output| found.root.is_within(output)) {
        return Err(mistake(&format!("it lies in {output}, which the output would write to")));
    }
    if folder.is_some_and(|folder| found.root.is_within(&folder.root)) {
        // The input path points into the output folder on purpose, so leave out only the folders that are ours.
        options.except = &written;
        found = find(&options)?;
    }
    let mut found =
        discovery::select(found, &path.base, &path.as_written, &options, Unfinished::Refuse).map_err(locate)?;
    if location(path)?.absolute()? == found.root.absolute()? {
        found.ignore_metadata();
    }
    Ok(found)
}
