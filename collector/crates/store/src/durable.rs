//! Files that are whole or absent, whenever the process or the machine stops.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::manifest::FORMAT;

pub fn create(path: &Path) -> Result<File> {
    let create = || -> io::Result<File> {
        File::create(path).or_else(|_| {
            fs::create_dir_all(path.parent().unwrap_or(path))?;
            File::create(path)
        })
    };
    create().with_context(|| format!("cannot create {}", path.display()))
}

pub fn sync(path: &Path) -> Result<()> {
    File::open(path)
        .and_then(|file| file.sync_all())
        .with_context(|| format!("cannot sync {}", path.display()))
}

/// With `synced`, the new content is on the disk before it takes the name.
pub fn replace(path: &Path, parts: &[&[u8]], synced: bool) -> Result<()> {
    let new = path.with_extension("new");
    let mut file = create(&new)?;
    let mut write = || -> io::Result<()> {
        parts.iter().try_for_each(|part| file.write_all(part))?;
        if synced {
            file.sync_all()?;
        }
        fs::rename(&new, path)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Writes the format, a checksum and `content`.
pub fn write_checked(path: &Path, content: &[&[u8]], synced: bool) -> Result<()> {
    let mut checksum = crc32fast::Hasher::new();
    content.iter().for_each(|part| checksum.update(part));
    let header = [FORMAT.to_le_bytes(), checksum.finalize().to_le_bytes()];
    replace(path, &[&[header.as_flattened()], content].concat(), synced)
}

pub fn read_checked(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    let header =
        bytes.as_chunks::<4>().0.first_chunk().map(|words: &[_; 2]| words.map(u32::from_le_bytes));
    let [format, checksum] = header.with_context(|| format!("{} is cut short", path.display()))?;
    crate::manifest::check_format(path, format)?;
    bytes.drain(..8);
    ensure!(crc32fast::hash(&bytes) == checksum, "{} does not match its checksum", path.display());
    Ok(bytes)
}
