//! Says which versions of cuBLAS suit a card, and lists the folders in which it may be.

use std::path::PathBuf;

use crate::gpu::native::libraries::{Environment, LIBRARY_PATH, System};

/// The versions of cuBLAS whose interface is the one declared, the newest first. Each has the
/// oldest compute capability that it has int8 kernels for.
const VERSIONS: [(i32, u32); 2] = [(13, 75), (12, 61)];

/// The versions that a driver and a card can both run, the newest first.
pub(super) fn blas_versions(driver_version: i32, capability: u32) -> Vec<i32> {
    let suits = |&(version, oldest_card): &(i32, u32)| {
        version <= driver_version / 1000 && oldest_card <= capability
    };
    VERSIONS.into_iter().filter(suits).map(|(version, _)| version).collect()
}

pub(super) fn file_name(system: System, library: &str, version: i32) -> String {
    match system {
        System::Unix => format!("lib{library}.so.{version}"),
        System::Windows => format!("{library}64_{version}.dll"),
    }
}

/// Where the libraries are within each kind of installation.
struct Layout {
    toolkit: &'static [&'static str],
    conda: &'static [&'static str],
    pip: &'static [&'static str],
}

const UNIX: Layout =
    Layout { toolkit: &["lib64"], conda: &["lib"], pip: &["nvidia/cu13/lib", "nvidia/cublas/lib"] };

const WINDOWS: Layout = Layout {
    toolkit: &["bin/x64", "bin"],
    conda: &["Library/bin/x64", "Library/bin", "bin"],
    pip: &["nvidia/cu13/bin/x86_64", "nvidia/cublas/bin"],
};

/// Each of these places under each root, with the system's own separators.
fn under(roots: &[PathBuf], places: &[&str]) -> Vec<PathBuf> {
    let mut folders = Vec::new();
    for root in roots {
        for place in places {
            let mut folder = root.clone();
            folder.extend(place.split('/'));
            folders.push(folder);
        }
    }
    folders
}

/// Where cuBLAS may be, the best first. Python is asked only if the search gets that far.
pub(super) fn folders(environment: &Environment) -> impl Iterator<Item = PathBuf> {
    let mut toolkits = environment.listed_in("CUDA_HOME");
    toolkits.extend(environment.listed_in("CUDA_PATH"));
    let layout = match environment.system {
        System::Unix => {
            toolkits.push("/usr/local/cuda".into());
            UNIX
        }
        System::Windows => WINDOWS,
    };
    let mut installed = vec![LIBRARY_PATH];
    installed.extend(under(&toolkits, layout.toolkit));
    installed.extend(under(&environment.listed_in("CONDA_PREFIX"), layout.conda));
    let from_pip = std::iter::once_with(move || under(environment.python_sites(), layout.pip));
    installed.into_iter().chain(from_pip.flatten())
}

#[cfg(unix)]
#[cfg(test)]
mod tests {
    use std::{fs, path::Path, process::Command};

    use super::*;

    /// Writes a program that names one folder of packages, ending its lines as Windows does.
    fn write_python(file: &Path, site: &Path) {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        // A child writes it: open here, it could leak into another test's fork and not be runnable.
        let script = format!("#!/bin/sh\nprintf '\\r\\n%s\\r\\n' '{}'\n", site.display());
        let write = r#"printf %s "$0" > "$1" && chmod +x "$1""#;
        let status = Command::new("sh").args(["-c", write, &script]).arg(file).status().unwrap();
        assert!(status.success());
    }

    #[test]
    fn on_windows_cublas_is_found_in_a_toolkit_in_conda_and_in_pips_packages() {
        for (version, installed) in [
            (12, "toolkit/bin/cublas64_12.dll"),
            (13, "toolkit/bin/x64/cublas64_13.dll"),
            (12, "conda/Library/bin/cublas64_12.dll"),
            (12, "venv/Lib/site-packages/nvidia/cublas/bin/cublas64_12.dll"),
            (12, "site/nvidia/cublas/bin/cublas64_12.dll"),
            (13, "site/nvidia/cu13/bin/x86_64/cublas64_13.dll"),
        ] {
            let disk = tempfile::tempdir().unwrap();
            let path = |name| disk.path().join(name);
            fs::create_dir_all(path(installed).parent().unwrap()).unwrap();
            fs::write(path(installed), "").unwrap();
            write_python(&path("python/python.exe"), &path("site"));
            let variables = [
                ("CUDA_PATH", "toolkit"),
                ("CONDA_PREFIX", "conda"),
                ("VIRTUAL_ENV", "venv"),
                ("PATH", "python"),
            ];
            let variables = variables.map(|(name, folder)| (name, path(folder).into_os_string()));
            let environment = Environment::new(System::Windows, variables.into());

            let name = file_name(System::Windows, "cublas", version);
            let mut files = folders(&environment).map(|folder| folder.join(&name));
            assert_eq!(files.find(|file| file.exists()), Some(path(installed)));
        }
    }
}
