//! SeaweedFS on loopback, with one bucket.

use std::process::Command;

use futures::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, RetryConfig};
use serde_json::json;
use tokio::runtime::Runtime;

use crate::job::fixture::wait_until;
use crate::job::servers::{Daemon, free_ports};
use crate::support::{Scratch, needed};

pub const KEY_ID: &str = "TESTKEYID4711";
pub const SECRET: &str = "test-secret-0815";

pub struct Server {
    _daemon: Daemon,
    _home: Scratch,
    pub port: u16,
    filer: u16,
    /// SeaweedFS makes these in `/tmp`, whatever its flags and `TMPDIR` say.
    sockets: Vec<String>,
    client: AmazonS3,
    runtime: Runtime,
}

impl Server {
    /// The bucket is called `bucket`.
    pub fn start() -> Self {
        let home = Scratch::new();
        let credentials = [json!({ "accessKey": KEY_ID, "secretKey": SECRET })];
        let user = json!({ "name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"] });
        home.write("users.json", json!({ "identities": [user] }).to_string());

        let ports = free_ports::<8>();
        let mut command = Command::new(needed("ROCPIPE_TEST_WEED"));
        command.current_dir(home.path("")).args([
            // Its logs would otherwise stay behind in the temporary folder.
            "-logdir=.",
            "server",
            "-ip=127.0.0.1",
            "-ip.bind=127.0.0.1",
            "-master.telemetry=false",
        ]);
        command.args(["-dir=.", "-s3", "-s3.config=users.json", "-s3.port.iceberg=0", "-master.peers=none"]);
        command.args(["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock", "-volume.max=100"]);
        command.arg("-master.volumeSizeLimitMB=256");
        let mut sockets = Vec::new();
        for (service, pair) in ["s3", "filer", "master", "volume"].iter().zip(ports.chunks(2)) {
            command.args([format!("-{service}.port={}", pair[0]), format!("-{service}.port.grpc={}", pair[1])]);
            sockets.push(format!("/tmp/seaweedfs-{service}-grpc-{}.sock", pair[1]));
        }
        let daemon = Daemon::start(&mut command, &home.path("log"));

        let client = AmazonS3Builder::new()
            .with_endpoint(format!("http://127.0.0.1:{}", ports[0]))
            .with_access_key_id(KEY_ID)
            .with_secret_access_key(SECRET)
            .with_bucket_name("bucket")
            .with_allow_http(true)
            .with_retry(RetryConfig { max_retries: 0, ..RetryConfig::default() });
        let (client, runtime) = (client.build().unwrap(), Runtime::new().unwrap());
        let server = Self { _daemon: daemon, _home: home, port: ports[0], filer: ports[2], sockets, client, runtime };
        wait_until("the bucket", || server.filer(reqwest::Method::POST, "").is_ok());
        wait_until("S3", || server.runtime.block_on(server.client.put(&"probe".into(), vec![0; 9999].into())).is_ok());
        server
    }

    pub fn put(&self, objects: impl IntoIterator<Item = (String, Vec<u8>)>) {
        let put = async |(key, bytes): (String, Vec<u8>)| {
            self.client.put(&Path::parse(key).unwrap(), bytes.into()).await.map(drop)
        };
        let puts = futures::stream::iter(objects).map(put).buffer_unordered(8);
        self.runtime.block_on(puts.try_collect::<()>()).unwrap();
    }

    pub fn delete(&self, key: &str) {
        self.runtime.block_on(self.client.delete(&Path::parse(key).unwrap())).unwrap();
    }

    /// Every object below `prefix`, by its whole key. The last request of a killed run may still remove one meanwhile.
    pub fn get(&self, prefix: &str) -> Vec<(String, Vec<u8>)> {
        let objects = self.client.list(Some(&prefix.into())).try_filter_map(async |object| {
            match self.client.get(&object.location).await {
                Err(object_store::Error::NotFound { .. }) => Ok(None),
                found => Ok(Some((object.location.to_string(), found?.bytes().await?.to_vec()))),
            }
        });
        self.runtime.block_on(objects.try_collect()).unwrap()
    }

    /// Uploads that were neither completed nor aborted.
    pub fn open_uploads(&self) -> usize {
        let listing = match self.filer(reqwest::Method::GET, ".uploads/") {
            // The folder need not exist while it is empty.
            Err(error) if error.status() == Some(reqwest::StatusCode::NOT_FOUND) => return 0,
            listing => listing.unwrap(),
        };
        serde_json::from_str::<serde_json::Value>(&listing).unwrap()["Entries"].as_array().map_or(0, Vec::len)
    }

    /// SeaweedFS's own view of the bucket, as a folder.
    fn filer(&self, method: reqwest::Method, path: &str) -> reqwest::Result<String> {
        let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
        let request = client.request(method, format!("http://127.0.0.1:{}/buckets/bucket/{path}", self.filer));
        request.header("Accept", "application/json").send()?.error_for_status()?.text()
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.sockets.iter().for_each(|socket| _ = std::fs::remove_file(socket));
    }
}
