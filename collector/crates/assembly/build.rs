//! Compiles the stage catalogue in.

use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::Write;
use std::path::Path;
use std::{env, fs};

const FOLDER: &str = "../../../libblkkin/stages";

#[derive(serde::Deserialize)]
struct Row {
    number: u16,
    name: String,
    kind: Option<String>,
    role: Option<String>,
    format: Option<String>,
    #[serde(default)]
    r#async: bool,
    #[serde(default)]
    background: bool,
}

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={FOLDER}");
    let mut files =
        fs::read_dir(FOLDER)?.map(|e| Ok(e?.path())).collect::<Result<Vec<_>, std::io::Error>>()?;
    files.retain(|file| file.extension().is_some_and(|extension| extension == "toml"));
    files.sort();

    let mut code = String::from("&[\n");
    for file in files {
        let layer = file.file_stem().unwrap_or_default().to_string_lossy();
        let tables: BTreeMap<String, Vec<Row>> = toml::from_str(&fs::read_to_string(&file)?)
            .map_err(|error| format!("{}: {error}", file.display()))?;
        for (table, rows) in &tables {
            for row in rows {
                writeln!(
                    code,
                    "({}, {:?}, {:?}, {layer:?}, Traits {{ role: Role::{}, format: Format::{}, \
                     asynchronous: {}, background: {}, in_kernel: {} }}),",
                    row.number,
                    row.name,
                    row.kind.as_ref().unwrap_or(table),
                    variant(row.role.as_deref().unwrap_or("none")),
                    variant(row.format.as_deref().unwrap_or("integer")),
                    row.r#async,
                    row.background,
                    layer == "kernel",
                )?;
            }
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("catalogue.rs"), code + "]")?)
}

fn variant(name: &str) -> String {
    name[..1].to_uppercase() + &name[1..]
}
