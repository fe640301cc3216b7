//! Finds the job files that the arguments stand for: files, standard input, and folders.

use std::{
    collections::BTreeSet,
    fs::File,
    io::stdin,
    path::{Path, PathBuf},
};

use walkdir::{DirEntry, WalkDir};

use super::{
    source::{Diagnostic, Severity, Source, Warning},
    value::parse_json,
};

/// A file with one of these endings is always meant as a job.
const JOB_ENDINGS: [&str; 3] = [".nomad", ".nomad.hcl", ".nomad.json"];

const EXTENSIONS: [&str; 3] = ["nomad", "hcl", "json"];

/// A template such as `web.nomad.j2` is taken too, so that it gets its error.
const TEMPLATE_SUFFIXES: [&str; 10] =
    ["tpl", "tmpl", "template", "ctmpl", "gotmpl", "tftpl", "j2", "jinja", "jinja2", "erb"];

type Opened = Result<Source, Diagnostic>;

/// Reads one file, whatever its name. `-` is standard input.
pub fn open(path: &Path) -> Opened {
    if path == "-" {
        return Source::read("<stdin>", stdin());
    }
    let name = path.display().to_string();
    Source::read(&name, File::open(path).map_err(|error| Diagnostic::about(&name, error))?)
}

/// The files of one run.
#[derive(Default)]
pub struct Files {
    pub jobs: Vec<Opened>,
    /// Names what is not converted, though it may be or hold a job.
    pub passed_over: Vec<Warning>,
    /// The real paths of the jobs, so that a file with two names is converted once.
    taken: BTreeSet<PathBuf>,
    /// The real paths of the variable files.
    excluded: BTreeSet<PathBuf>,
}

impl Files {
    /// Each file in `paths`, and the jobs anywhere under each folder, in the order of their names.
    pub fn find(paths: &[PathBuf], var_files: &[PathBuf]) -> Self {
        let excluded = var_files.iter().filter_map(|path| path.canonicalize().ok()).collect();
        let mut files = Self { excluded, ..Self::default() };
        for path in paths {
            if path.as_os_str() != "-" && path.is_dir() {
                files.walk(path);
            } else if files.is_var_file(path) {
                files.pass_over(path, "it is a variable file");
            } else {
                files.take(path, open(path));
            }
        }
        files
    }

    fn walk(&mut self, folder: &Path) {
        let is_visible = |entry: &DirEntry| entry.depth() == 0 || !name(entry).starts_with('.');
        let place = folder.display().to_string();
        let mut has_job = false;
        for entry in WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(is_visible) {
            match entry {
                Ok(entry) => {
                    let Some(job) = self.job_in(&entry) else { continue };
                    self.take(entry.path(), job);
                }
                Err(error) => self.jobs.push(Err(Diagnostic::about(&place, error))),
            }
            has_job = true;
        }
        if !has_job {
            let message =
                "no .nomad, .hcl or .json file here holds a job; name the job files instead";
            self.jobs.push(Err(Diagnostic::about(&place, message)));
        }
    }

    /// A repository also has HCL and JSON for other purposes, such as variables and ACL policies.
    fn job_in(&mut self, entry: &DirEntry) -> Option<Opened> {
        let (name, path) = (name(entry), entry.path());
        if path.is_dir() {
            if entry.depth() > 0 && entry.path_is_symlink() {
                self.pass_over(path, "it is a link to a folder; name it to convert its jobs");
            }
            return None;
        }
        if self.is_var_file(path) {
            return None;
        }
        if JOB_ENDINGS.iter().any(|ending| name.ends_with(ending)) {
            return Some(open(path));
        }
        // A data file is no job, but a job that cannot be read must not go unnoticed.
        if Source::is_too_large(path) {
            return None;
        }
        if has_extension_of_a_job(&name) {
            let opened = open(path);
            return opened.as_ref().ok().is_none_or(looks_like_a_job).then_some(opened);
        }
        // Reading a pipe could wait for ever, and a line of prose can start with "job".
        let is_job = |source: Source| {
            looks_like_a_job(&source)
                && (source.is_json() || job_headers(&source).any(|it| it.contains('{')))
        };
        if path.is_file() && open(path).is_ok_and(is_job) {
            self.pass_over(
                path,
                "it looks like a job, but its extension is not a job's; name it to convert it",
            );
        }
        None
    }

    fn take(&mut self, path: &Path, job: Opened) {
        if path.canonicalize().ok().is_none_or(|real| self.taken.insert(real)) {
            self.jobs.push(job);
        }
    }

    fn is_var_file(&self, path: &Path) -> bool {
        path.canonicalize().is_ok_and(|real| self.excluded.contains(&real))
    }

    fn pass_over(&mut self, path: &Path, reason: &str) {
        let message = format!("this is passed over, as {reason}");
        let diagnostic = Diagnostic::about(&path.display().to_string(), message);
        self.passed_over.push(Warning { diagnostic, severity: Severity::Harmless });
    }
}

/// Whether a name ends in an extension of a job, with or without a template's suffix after it.
fn has_extension_of_a_job(name: &str) -> bool {
    let extensions = name.split('.').skip(1);
    let last = extensions.filter(|it| !TEMPLATE_SUFFIXES.contains(it)).last();
    last.is_some_and(|it| EXTENSIONS.contains(&it))
}

fn looks_like_a_job(source: &Source) -> bool {
    if !source.is_json() {
        return job_headers(source).next().is_some();
    }
    // A deployment or a scaling status has a map under this key. JSON with a mistake gets its error.
    source.text().contains(r#""TaskGroups""#)
        && parse_json(source.text())
            .ok()
            .is_none_or(|json| json.get("Job").unwrap_or(&json)["TaskGroups"].is_array())
}

/// What follows `job` in each line that may open a `job` block.
fn job_headers(source: &Source) -> impl Iterator<Item = &str> {
    let rests = source.text().lines().filter_map(|line| line.trim_start().strip_prefix("job"));
    rests.filter(|rest| rest.starts_with([' ', '\t', '"']) && !rest.trim_start().starts_with('='))
}

fn name(entry: &DirEntry) -> String {
    entry.file_name().to_string_lossy().to_lowercase()
}
