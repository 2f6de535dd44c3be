//! Finds a vendor's shared libraries: in the installation that the user names, the system's, or a Python environment.

use std::collections::HashSet;
use std::env;
use std::path::{Path, PathBuf};

use super::Vendor;
use super::library::Library;

/// Where distributions and container runtimes put libraries.
const SYSTEM_FOLDERS: [&str; 5] =
    ["/usr/local/nvidia/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"];

/// AMD's wheels put the runtime and the compiler in one package, and rocBLAS in another.
const ROCM_CORE_WHEEL: &str = "_rocm_sdk_core*/lib";
const ROCM_LIBRARIES_WHEEL: &str = "_rocm_sdk_libraries*/lib";

/// A library to look for.
pub struct LibrarySearch {
    vendor: Vendor,
    /// File names with a version, best first.
    names: Vec<String>,
    /// The file name with no version, as PyTorch's ROCm wheels have it.
    bare_name: String,
    /// The folder of another library of the same installation, which is searched early.
    beside: Option<PathBuf>,
}

impl LibrarySearch {
    /// Looks for `STEM.so.MAJOR` with each of `majors`, best first.
    pub fn new(vendor: Vendor, stem: &str, majors: &[u32]) -> LibrarySearch {
        let names = majors.iter().map(|major| format!("{stem}.so.{major}")).collect();
        LibrarySearch { vendor, names, bare_name: format!("{stem}.so"), beside: None }
    }

    /// Prefers the folder of `library`, so that the parts of one installation stay together.
    pub fn beside(self, library: Option<&Path>) -> LibrarySearch {
        LibrarySearch { beside: library.and_then(Path::parent).map(Path::to_owned), ..self }
    }

    /// Loads the library. It tries `ROCM_PATH` or `CUDA_PATH` and the folder given to [`Self::beside`], then the system
    /// loader's search path, and then the usual places of installation.
    pub fn open(&self) -> Result<Library, String> {
        if let Some(path) = self.files_in(self.preferred_folders()).next() {
            return Library::open(&path);
        }
        if let Some(library) = self.names.iter().find_map(|name| Library::open(Path::new(name)).ok()) {
            return Ok(library);
        }
        let mut first_error = None;
        for path in self.files_in(self.usual_folders()) {
            match Library::open(&path) {
                Ok(library) => return Ok(library),
                Err(error) => _ = first_error.get_or_insert(error),
            }
        }
        Err(first_error.unwrap_or_else(|| self.not_found()))
    }

    /// Whether `path` was found where the user said to look. If such a file does not load, no other may replace it.
    pub fn is_preferred(&self, path: &Path) -> bool {
        self.preferred_folders().iter().any(|folder| path.parent() == Some(folder))
    }

    /// Every copy of the library that can be found without loading one, best first.
    pub fn locate_all(&self) -> Vec<PathBuf> {
        let mut seen = HashSet::new();
        let files = self.files_in([self.preferred_folders(), self.usual_folders()].concat());
        files.filter(|path| seen.insert(path.canonicalize().ok())).collect()
    }

    fn files_in(&self, folders: Vec<PathBuf>) -> impl Iterator<Item = PathBuf> {
        folders.into_iter().flat_map(|folder| {
            let versioned = self.names.iter().map(|name| folder.join(name)).filter(|path| path.is_file());
            versioned.chain(self.bare_file_in(&folder)).collect::<Vec<_>>()
        })
    }

    /// A bare name says nothing of the release, so it counts only beside the library that it must match, if there is
    /// one. It does not count as a link to a name with a version, which is how releases that we cannot use have it too.
    fn bare_file_in(&self, folder: &Path) -> Option<PathBuf> {
        if self.vendor != Vendor::Hip || self.beside.as_ref().is_some_and(|beside| beside != folder) {
            return None;
        }
        let path = folder.join(&self.bare_name);
        path.canonicalize().is_ok_and(|file| file.extension() == path.extension()).then_some(path)
    }

    fn preferred_folders(&self) -> Vec<PathBuf> {
        let root = env::var_os(self.vendor.root_variable()).filter(|root| !root.is_empty()).map(PathBuf::from);
        let mut folders: Vec<PathBuf> = root.iter().flat_map(|root| [root.join("lib"), root.join("lib64")]).collect();
        if let Some(beside) = &self.beside {
            folders.push(beside.clone());
            folders.extend(newest_in(&beside.join("../.."), ROCM_LIBRARIES_WHEEL));
        }
        folders
    }

    fn usual_folders(&self) -> Vec<PathBuf> {
        let (installations, wheels): (&[&str], &[&str]) = match self.vendor {
            Vendor::Hip => (
                &["opt/rocm/lib", "opt/rocm/core-*/lib", "opt/rocm-*/lib"],
                &[ROCM_CORE_WHEEL, ROCM_LIBRARIES_WHEEL, "torch/lib"],
            ),
            Vendor::Cuda => (&["usr/local/cuda/lib64", "usr/local/cuda-*/lib64", "opt/cuda/lib64"], &["nvidia/*/lib"]),
        };
        let mut folders = path_list("LD_LIBRARY_PATH");
        folders.extend(installations.iter().flat_map(|pattern| newest_in(Path::new("/"), pattern)));
        folders.extend(SYSTEM_FOLDERS.map(PathBuf::from));
        folders.extend(path_list("CONDA_PREFIX").iter().map(|prefix| prefix.join("lib")));
        // The Python environment that has started this process, and any whose programs are on PATH.
        let program = env::args_os().next().map(PathBuf::from).filter(|program| program.is_absolute());
        let programs = program.and_then(|program| program.parent().map(Path::to_owned)).into_iter();
        for packages in programs.chain(path_list("PATH")).flat_map(|programs| package_folders(&programs)) {
            folders.extend(wheels.iter().flat_map(|pattern| newest_in(&packages, pattern)));
        }
        folders
    }

    fn not_found(&self) -> String {
        let variable = self.vendor.root_variable();
        let named = match env::var_os(variable) {
            Some(root) => format!("{variable} ({}), ", root.display()),
            None => String::new(),
        };
        format!("no {} in {named}the library path or the usual folders", self.names.join(" or "))
    }
}

/// Where pip installs for the Python in `programs`. Red Hat's puts wheels that hold machine code under `lib64`.
fn package_folders(programs: &Path) -> Vec<PathBuf> {
    ["../lib", "../lib64"].iter().flat_map(|lib| newest_in(&programs.join(lib), "python3*/*-packages")).collect()
}

/// The absolute paths in an environment variable. Relative ones are left out, since they would load code from whatever
/// folder the job runs in.
fn path_list(variable: &str) -> Vec<PathBuf> {
    env::split_paths(&env::var_os(variable).unwrap_or_default()).filter(|path| path.is_absolute()).collect()
}

/// The paths under `folder` that match `pattern`, with higher version numbers first.
pub fn newest_in(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let folder = glob::Pattern::escape(folder.to_string_lossy().trim_end_matches('/'));
    let mut paths: Vec<PathBuf> = glob::glob(&format!("{folder}/{pattern}")).into_iter().flatten().flatten().collect();
    paths.sort_by_cached_key(|path| {
        let text = path.to_string_lossy();
        let numbers = text.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok());
        std::cmp::Reverse(numbers.collect::<Vec<u64>>())
    });
    paths
}
