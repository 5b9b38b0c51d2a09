//! Changes one setting in `config.toml`, and keeps the file's comments and layout.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use bridgeview_providers::real_path;
use bridgeview_store::file::{MAX_SMALL_FILE_BYTES, read_text};
use toml_edit::{DocumentMut, Item, Value};

use super::Config;

#[derive(Clone, Debug, PartialEq)]
pub enum SettingValue {
    Text(String),
    Number(f64),
    Switch(bool),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Setting {
    pub table: &'static str,
    pub key: &'static str,
    /// `None` removes the setting, so that its default applies.
    pub value: Option<SettingValue>,
}

impl From<SettingValue> for Value {
    fn from(value: SettingValue) -> Self {
        match value {
            SettingValue::Text(text) => text.into(),
            SettingValue::Number(number) if number.fract() == 0.0 => (number as i64).into(),
            SettingValue::Number(number) => number.into(),
            SettingValue::Switch(is_on) => is_on.into(),
        }
    }
}

impl Setting {
    /// The file is left as it is unless the result is a valid configuration.
    pub fn save(&self, file: &Path) -> Result<()> {
        // A dotfile manager's link must stay a link.
        let target = file.read_link().map_or(file.into(), |target| file.with_file_name("").join(target));
        let file = &real_path(&target);
        ensure!(
            !file.metadata().is_ok_and(|found| found.permissions().readonly()),
            "{} is read-only",
            file.display()
        );
        let before = match read_text(file, MAX_SMALL_FILE_BYTES) {
            Err(error) if error.kind() == ErrorKind::NotFound => bridgeview_assets::SETTINGS.into(),
            other => other.with_context(|| format!("cannot read {}", file.display()))?,
        };
        let mut text = self.apply(&before).with_context(|| format!("cannot edit {}", file.display()))?;
        if before.contains("\r\n") {
            text = text.replace("\r\n", "\n").replace('\n', "\r\n");
        }
        Config::parse(&text, file).with_context(|| format!("{}.{} was not changed", self.table, self.key))?;
        let write = || {
            let folder = file.parent().unwrap_or(file);
            fs::create_dir_all(folder)?;
            // The file may hold keys in a preset's `env`, so the new one starts out private.
            let new = tempfile::NamedTempFile::new_in(folder)?;
            fs::write(&new, text)?;
            if let Ok(old) = file.metadata() {
                fs::set_permissions(&new, old.permissions())?;
            }
            new.persist(file).map(drop).map_err(|error| error.error)
        };
        write().with_context(|| format!("cannot write {}", file.display()))
    }

    fn apply(&self, text: &str) -> Result<String> {
        let mut document: DocumentMut = text.parse()?;
        let table = document.entry(self.table).or_insert(toml_edit::table());
        let table = table.as_table_like_mut().ok_or_else(|| anyhow!("{} is not a table", self.table))?;
        let mut orphaned_comments = String::new();
        match (self.value.clone().map(Value::from), table.get_mut(self.key).and_then(Item::as_value_mut)) {
            (Some(mut new), Some(old)) => {
                *new.decor_mut() = old.decor().clone();
                *old = new;
            }
            (Some(new), None) => drop(table.insert(self.key, new.into())),
            (None, old) => {
                let beside = old.and_then(|old| Some(old.decor().suffix()?.as_str()?.to_owned()));
                let above = table.key(self.key).and_then(|key| key.leaf_decor().prefix()?.as_str());
                let lines = above.into_iter().chain(beside.as_deref()).flat_map(str::lines).map(str::trim);
                orphaned_comments
                    .extend(lines.filter(|line| !line.is_empty()).map(|line| format!("{line}\n")));
                table.remove(self.key);
            }
        }
        Ok(document.to_string() + &orphaned_comments)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn setting(table: &'static str, key: &'static str, value: impl Into<Option<SettingValue>>) -> Setting {
        Setting { table, key, value: value.into() }
    }

    #[test]
    fn an_edit_keeps_comments_line_endings_and_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let [file, link] = ["real.toml", "config.toml"].map(|name| folder.path().join(name));
        std::os::unix::fs::symlink(&file, &link).unwrap();
        fs::write(
            &file,
            "\u{feff}# Mine\r\nterminal.font_size = 9\r\n[window]\r\n# Why\r\ntheme = 'dark' # at night\r\n",
        )
        .unwrap();
        setting("window", "theme", SettingValue::Text("light".into())).save(&link).unwrap();
        setting("terminal", "font_size", SettingValue::Number(14.0)).save(&link).unwrap();
        assert_eq!(
            fs::read_to_string(&file).unwrap(),
            "# Mine\r\nterminal.font_size = 14\r\n[window]\r\n# Why\r\ntheme = \"light\" # at night\r\n"
        );
        setting("window", "theme", None).save(&link).unwrap();
        assert!(fs::read_to_string(&file).unwrap().ends_with("[window]\r\n# Why\r\n# at night\r\n"));
        assert!(link.is_symlink());
    }

    #[test]
    fn a_bad_value_changes_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join("new/config.toml");
        setting("notifications", "sound", SettingValue::Switch(true)).save(&file).unwrap();
        let before = fs::read_to_string(&file).unwrap();
        let error = setting("terminal", "font_size", SettingValue::Number(300.0)).save(&file).unwrap_err();
        assert!(format!("{error:#}").contains("not between 6 and 72"));
        assert_eq!(fs::read_to_string(&file).unwrap(), before);
        assert!(Config::load(&file).unwrap().notifications.sound);
    }
}
