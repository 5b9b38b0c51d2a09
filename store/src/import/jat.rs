//! Reads JAT's `tasks.db` as records. Older databases lack some columns and tables, so it reads whichever
//! exist.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;

use rusqlite::Connection;
use serde_json::Value;

use super::LocatedRecord;
use crate::json;

pub fn read(file: &Path) -> Result<Vec<LocatedRecord>, Box<dyn Error>> {
    // Read a copy, because even a reader of a WAL database writes files beside it.
    let file = file.canonicalize()?;
    let scratch = tempfile::Builder::new()
        .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
        .tempdir()?;
    let mut log = file.clone().into_os_string();
    log.push("-wal");
    std::fs::write(scratch.path().join("db"), std::fs::read(&file)?)?;
    if let Ok(found) = Path::new(&log).metadata() {
        if !found.is_file() || found.len() > super::MAX_FILE_BYTES {
            return Err(format!("its -wal file is over the limit of {} bytes", super::MAX_FILE_BYTES).into());
        }
        std::fs::write(scratch.path().join("db-wal"), std::fs::read(log)?)?;
    }
    let database = Connection::open(scratch.path().join("db"))?;
    let mut tasks = rows(&database, "tasks")?;
    let indices: HashMap<_, _> =
        tasks.iter().enumerate().map(|(index, task)| (task["id"].to_string(), index)).collect();
    let mut orphans = Vec::new();
    for table in ["dependencies", "labels", "comments"] {
        if !database.table_exists(None::<&str>, table)? {
            continue;
        }
        for row in rows(&database, table)? {
            let Some(index) = indices.get(&row["issue_id"].to_string()) else {
                orphans.push((
                    format!("a row of {table}"),
                    Err(format!("there is no task {}", row["issue_id"])),
                ));
                continue;
            };
            let item = if table == "labels" { row["label"].clone() } else { row };
            match &mut tasks[*index][table] {
                Value::Array(items) => items.push(item),
                other => *other = vec![item].into(),
            }
        }
    }
    Ok((1..).zip(tasks).map(|(number, task)| (format!("row {number}"), Ok(task))).chain(orphans).collect())
}

fn rows(database: &Connection, table: &str) -> rusqlite::Result<Vec<Value>> {
    let mut query = database.prepare(&format!("SELECT * FROM {table}"))?;
    let names: Vec<_> = query.column_names().map(str::to_lowercase).collect();
    query
        .query_map([], |row| {
            names
                .iter()
                .enumerate()
                .map(|(column, name)| Ok((name.clone(), json::from_sqlite_value(row.get_ref(column)?))))
                .collect()
        })?
        .collect()
}
