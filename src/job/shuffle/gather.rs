//! The `write` pass of a global shuffle: it makes each data file from its range of keys, and commits it.
//!
//! A shard has consecutive files, and a thread takes several at once if they are small, so that one read of a scattered
//! part serves them all. That is only a matter of speed: each file has its own record.

use parking_lot::Mutex;

use super::range_reader::RangeReader;
use super::status::{DataFileId, Gathered, ShuffleStatus};
use crate::batch::BatchCounts;
use crate::engine::{Observer, OutputMemory};
use crate::error::Result;
use crate::gpu::HostPool;
use crate::job::commit::Committer;
use crate::job::open_files::OpenFiles;
use crate::job::passes::Pass;
use crate::job::record::{Counts, Producer};
use crate::job::runner::Runner;
use crate::job::state::JobState;
use crate::job::{gc, memory};
use crate::memory::{Budget, MIB, ResidentLimit};
use crate::sink::{FileWriter, SpareFile, TRAIN, WriterContext};
use crate::store::UploadLimit;
use crate::threads::run_on_threads;

/// A row is read, copied into a column, and encoded, and a frame before it may still be held.
const COPIES_OF_A_ROW: usize = 4;
/// The size of a row group. It is fixed, so that a file has the same bytes whichever run makes it, with whatever memory.
const GROUP_BYTES: usize = 8 * MIB;
/// Enough to load one bucket of the spilled rows of a file of the default size.
const USEFUL_WRITER_BYTES: usize = 12 * MIB;

/// Writes this shard's data files that are not done, if all parts are scattered.
pub fn run(state: &JobState, runner: &Runner) -> Result<()> {
    let JobState { folder, planned, status, .. } = state;
    let Some(shuffle) = &status.shuffle else { return Ok(()) };
    let all = shuffle.files().count();
    let mine = shuffle.files().enumerate().filter(|&(number, _)| runner.shard().has_block_with(number, all));
    let (done, to_do): (Vec<_>, Vec<_>) = mine.map(|(_, file)| file).partition(|file| shuffle.done.contains_key(file));
    let to_do = if shuffle.has_scattered_files { to_do } else { Vec::new() };
    let bytes = to_do.iter().map(|file| file_bytes(shuffle, file.split)).sum();
    runner.on_host(state, Pass::Write, to_do.len(), done.len(), bytes, || {
        let sink = &planned.checked.sink;
        let names = to_do.iter().flat_map(|&file| ShuffleStatus::file_names(file, sink));
        status.inventory.check_replaceable(folder, names)?;
        // The old files go first, so that not even a loader that ignores the manifest finds old and new ones together.
        state.mark_incomplete(&runner.observer)?;
        gc::remove_superseded(folder, status, &gc::superseded(status))?;

        let largest_row =
            status.current().filter_map(|record| record.scattered.as_ref()).map(|it| it.largest_row).max();
        let buffers = sink.packer_bytes()
            + COPIES_OF_A_ROW * largest_row.unwrap_or(0)
            + 2 * GROUP_BYTES
            + sink.suffixes().len() * folder.root.write_buffer_bytes();
        let (threads, workspace) = memory::workspaces(state, runner, to_do.len(), buffers)?;
        let readers = (0..shuffle.splits.len()).map(|split| RangeReader::new(status, split));
        let readers: Vec<RangeReader> = readers.collect::<Result<_>>()?;
        let gathering = Gathering {
            state,
            shuffle,
            runner,
            committer: Committer::new(folder, &planned.claim, status, Producer::new(None)),
            upload_limit: memory::upload_limit(state, runner.resources()),
            memory: ThreadMemory::new(workspace.bytes, readers[TRAIN].step_bytes(0) as usize),
            readers,
            resident: ResidentLimit::above_present(threads * (workspace.bytes + buffers)),
        };
        // Plain threads, because one in a rayon pool would start on a further file while it waits for its pages.
        let tasks = Mutex::new(gathering.tasks(&to_do, threads).into_iter());
        run_on_threads(threads, &folder.cancel, || {
            let spare_file = SpareFile::default();
            std::iter::from_fn(|| tasks.lock().next()).try_for_each(|files| gathering.write_files(files, &spare_file))
        })
    })
}

/// About what one file of the split takes of the scattered ones.
fn file_bytes(shuffle: &ShuffleStatus, split: usize) -> u64 {
    shuffle.splits[split].bytes / shuffle.splits[split].files as u64
}

struct Gathering<'a> {
    state: &'a JobState<'a>,
    shuffle: &'a ShuffleStatus,
    runner: &'a Runner<'a>,
    /// One for each split.
    readers: Vec<RangeReader<'a>>,
    committer: Committer<'a>,
    upload_limit: UploadLimit,
    memory: ThreadMemory,
    /// The allocator keeps what is freed, and is made to return it when all threads together reach this.
    resident: ResidentLimit,
}

/// How a thread divides its memory.
struct ThreadMemory {
    /// For the step that it reads. As much again is set aside for the last step, of which packed rows keep slices.
    step: usize,
    writer: usize,
    /// For the packed rows that wait for their shuffle.
    packed_rows: usize,
}

impl ThreadMemory {
    /// With little memory the packed rows get the least. Few of them would fit anyway, whereas a step or a bucket that
    /// does not fit sends all rows through a temporary file once more.
    fn new(bytes: usize, min_step: usize) -> Self {
        let [step, writer] = [min_step, USEFUL_WRITER_BYTES].map(|wanted| wanted.clamp(bytes / 6, bytes / 3));
        Self { step, writer, packed_rows: bytes - 2 * step - writer }
    }
}

struct OpenFile {
    id: DataFileId,
    end_key: u128,
    files: OpenFiles,
    writer: FileWriter,
    documents: u64,
}

impl Gathering<'_> {
    /// Cuts `files` into runs of consecutive ones. The largest come first, so that the threads end together.
    fn tasks<'f>(&self, files: &'f [DataFileId], threads: usize) -> Vec<&'f [DataFileId]> {
        let cut = |consecutive: &'f [DataFileId]| {
            let split = consecutive[0].split;
            let in_a_step = self.readers[split].step_bytes(self.memory.step) / file_bytes(self.shuffle, split).max(1);
            consecutive.chunks((in_a_step as usize).clamp(1, files.len().div_ceil(threads)))
        };
        let mut tasks =
            Vec::from_iter(files.chunk_by(|a, b| (a.split, a.index + 1) == (b.split, b.index)).flat_map(cut));
        tasks.sort_by_key(|files| std::cmp::Reverse(files.len() as u64 * file_bytes(self.shuffle, files[0].split)));
        tasks
    }

    fn write_files(&self, files: &[DataFileId], spare_file: &SpareFile) -> Result<()> {
        let (first, last, folder) = (files[0], files[files.len() - 1], self.state.folder);
        let (reader, packed) = (&self.readers[first.split], &Budget::new(self.memory.packed_rows));
        let ThreadMemory { step, writer, .. } = self.memory;
        let pool = HostPool::new(GROUP_BYTES + writer / 4);
        let memory = OutputMemory { part_bytes: writer, shuffle_budget: Budget::new(step), pool };
        let context = &WriterContext {
            source_files: reader.inputs.clone(),
            group_bytes: GROUP_BYTES,
            spare_file: spare_file.clone(),
            ..WriterContext::new("", &memory, folder.temp.scratch_folder(), &folder.cancel)
        };

        let (mut open, mut later) = (Some(self.open(first, context, packed)?), files[1..].iter());
        let mut go_to = |key: u128, open: &mut Option<OpenFile>| {
            while let Some(full) = open.take_if(|file| key >= file.end_key) {
                self.commit(full)?;
                *open = later.next().map(|&file| self.open(file, context, packed)).transpose()?;
            }
            Ok(())
        };
        let keys = self.shuffle.keys(first).start..self.shuffle.keys(last).end;
        for step in reader.steps(keys.clone(), step) {
            self.resident.make_room(0);
            reader.sort(step, context)?.drain(&mut |row, _| {
                go_to(row.key.into(), &mut open)?;
                let file = open.as_mut().expect("each key has its file");
                file.documents += 1;
                file.writer.push_sorted(row, false)
            })?;
        }
        go_to(keys.end, &mut open)
    }

    fn open(&self, id: DataFileId, context: &WriterContext, packed: &Budget) -> Result<OpenFile> {
        let sink = &self.state.planned.checked.sink;
        let files = OpenFiles::create(self.state.folder, ShuffleStatus::file_names(id, sink), &self.upload_limit)?;
        let context = WriterContext { name: self.shuffle.part(id).name, ..context.clone() };
        let writer = sink.file_writer(&mut files.writers(), &context, packed)?;
        Ok(OpenFile { id, end_key: self.shuffle.keys(id).end, files, writer, documents: 0 })
    }

    fn commit(&self, OpenFile { id, files, writer, documents, .. }: OpenFile) -> Result<()> {
        let (written, mut counts) = (writer.finish()?, Counts::default());
        counts.add_written(&written);
        let began = std::time::Instant::now();
        let files = files.seal(&self.state.planned.checked.sink, id.split, &written)?;
        let hashing = files.iter().map(|file| file.hashing).sum();
        let gathered = Gathered { split: id.split, digest: self.shuffle.splits[id.split].digest.clone(), documents };
        let record = self.committer.commit_gathered(self.shuffle.part(id), gathered, files, counts)?;

        let bytes_read = file_bytes(self.shuffle, id.split);
        self.runner.observer.advance(bytes_read, &BatchCounts::default());
        self.runner.progress.lock().add_commit(Pass::Write, bytes_read, &record, hashing, began.elapsed());
        Ok(())
    }
}
