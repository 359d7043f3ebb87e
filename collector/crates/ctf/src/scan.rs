//! Finds the traces below some folders, and sorts their files into streams.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::SystemTime;

use crate::stream::{Stream, head_at};
use crate::{Damage, Error, Metadata};

type Stamp = Option<(SystemTime, u64)>;

fn stamp(path: &Path) -> Stamp {
    let status = fs::metadata(path).ok()?;
    Some((status.modified().ok()?, status.len()))
}

#[derive(Default)]
pub struct Scan {
    /// By the trace's folder and the stream's name.
    pub streams: BTreeMap<String, Stream>,
    pub problems: Vec<Damage>,
    /// The folders and files whose change could change the result.
    watched: BTreeMap<PathBuf, Stamp>,
    parsed: BTreeMap<PathBuf, Rc<Metadata>>,
}

impl Scan {
    /// Takes over from `previous` the metadata that has not changed.
    pub fn new(roots: &[PathBuf], previous: &Self) -> Self {
        let mut scan = Self::default();
        let mut folders = roots.to_vec();
        while let Some(folder) = folders.pop() {
            if let Err(error) = scan.folder(&folder, &mut folders, previous) {
                scan.problem(&folder, error.into());
            }
        }
        scan
    }

    pub fn is_stale(&self) -> bool {
        self.watched.iter().any(|(path, known)| stamp(path) != *known)
    }

    pub fn has_same_files(&self, other: &Self) -> bool {
        fn files(scan: &Scan) -> impl Iterator<Item = &BTreeMap<u64, PathBuf>> {
            scan.streams.values().map(|stream| &stream.files)
        }
        files(self).eq(files(other))
    }

    fn watch(&mut self, path: &Path) -> Stamp {
        *self.watched.entry(path.to_owned()).or_insert_with(|| stamp(path))
    }

    fn problem(&mut self, file: &Path, error: Error) {
        self.problems.push(Damage { file: file.to_owned(), offset: None, error });
    }

    fn folder(
        &mut self,
        folder: &Path,
        below: &mut Vec<PathBuf>,
        previous: &Self,
    ) -> io::Result<()> {
        self.watch(folder);
        let mut files = Vec::new();
        for entry in fs::read_dir(folder)? {
            let entry = entry?;
            let path = entry.path();
            if entry.file_type()?.is_dir() {
                below.push(path);
            } else if path.is_file() && !entry.file_name().as_encoded_bytes().starts_with(b".") {
                files.push(path);
            }
        }
        let description = folder.join("metadata");
        if !files.contains(&description) {
            return Ok(());
        }
        below.retain(|path| *path != folder.join("index"));
        files.retain(|path| *path != description);

        match self.metadata(&description, previous) {
            Ok(metadata) if metadata.is_kernel => {}
            Ok(metadata) => files.iter().for_each(|file| self.file(folder, file, &metadata)),
            // Before its first packet, a trace may well have no metadata.
            Err(_) if files.iter().all(|file| matches!(self.watch(file), Some((_, 0)))) => {}
            Err(error) => self.problem(&description, error),
        }
        Ok(())
    }

    fn metadata(&mut self, path: &Path, previous: &Self) -> Result<Rc<Metadata>, Error> {
        let unchanged = previous.watched.get(path) == Some(&self.watch(path));
        let metadata = match previous.parsed.get(path) {
            Some(known) if unchanged => known.clone(),
            _ => {
                let mut bytes = Vec::new();
                File::open(path)?.take(Metadata::MAX_BYTES + 1).read_to_end(&mut bytes)?;
                Rc::new(Metadata::parse(&bytes)?)
            }
        };
        self.parsed.insert(path.to_owned(), metadata.clone());
        Ok(metadata)
    }

    fn file(&mut self, folder: &Path, path: &Path, metadata: &Rc<Metadata>) {
        let before = stamp(path);
        match File::open(path).map_err(Error::Io).and_then(|file| head_at(metadata, &file, 0)) {
            Ok(head) => {
                let key = format!("{}/{}", folder.display(), head.stream);
                let stream = self.streams.entry(key).or_insert_with(|| Stream {
                    name: head.stream,
                    metadata: metadata.clone(),
                    files: BTreeMap::new(),
                });
                stream.files.insert(head.sequence, path.to_owned());
            }
            Err(error) => {
                self.watched.insert(path.to_owned(), before);
                if before.is_some_and(|(_, length)| length > 0) {
                    self.problem(path, error);
                }
            }
        }
    }
}
