//! Declared file globs, and whether two sets of them overlap.

use std::collections::BTreeSet;
use std::path::Path;

use globset::{Glob, GlobBuilder, GlobMatcher};

const MAX_GLOBS: usize = 200;
const MAX_GLOB_BYTES: usize = 500;
const WILDCARDS: [char; 6] = ['*', '?', '[', ']', '{', '}'];

/// Splits a list at the commas that are outside braces.
pub fn split(list: &str) -> Vec<String> {
    let mut depth = 0;
    let is_separator = |character: char| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == '\n' || (character == ',' && depth <= 0)
    };
    list.split(is_separator).map(str::trim).filter(|glob| !glob.is_empty()).map(str::to_owned).collect()
}

/// Validates and normalizes lists of globs, which are relative to the project's root.
pub fn declare(lists: &[String]) -> Result<Vec<String>, String> {
    let globs: BTreeSet<_> = lists
        .iter()
        .flat_map(|list| split(list))
        .map(|glob| glob.trim_start_matches("./").to_owned())
        .collect();
    if globs.len() > MAX_GLOBS || globs.iter().any(|glob| glob.len() > MAX_GLOB_BYTES) {
        return Err(format!("declare at most {MAX_GLOBS} globs of up to {MAX_GLOB_BYTES} bytes"));
    }
    globs.iter().try_for_each(|glob| FileGlob::new(glob).map(drop))?;
    Ok(globs.into_iter().collect())
}

/// A `--files` glob, for matching real files. `*` stays within one folder and `**` spans any number. A glob
/// whose last component has no wildcard also covers the contents of that folder.
pub struct FileGlob {
    text: String,
    matcher: GlobMatcher,
    covers_folder: bool,
}

impl FileGlob {
    pub fn new(written: &str) -> Result<Self, String> {
        let text = written.trim_start_matches("./").trim_end_matches('/');
        if written.starts_with('/') || text.split('/').any(|part| part == "..") {
            return Err(format!(
                "{written:?} is not a path within the project; give it from the project's root"
            ));
        }
        let glob = GlobBuilder::new(text).literal_separator(true).build();
        let matcher =
            glob.map_err(|error| format!("{written:?} is not a glob: {}", error.kind()))?.compile_matcher();
        let covers_folder =
            written.ends_with('/') || !text.rsplit('/').next().unwrap_or(text).contains(WILDCARDS);
        Ok(Self { text: text.into(), matcher, covers_folder })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The literal prefix: the file or folder that contains every possible match.
    pub fn literal_prefix(&self) -> String {
        Vec::from_iter(self.text.split('/').take_while(|name| !name.contains(WILDCARDS))).join("/")
    }

    pub fn matches(&self, file: &Path) -> bool {
        let mut paths = file.ancestors().take(if self.covers_folder { usize::MAX } else { 1 });
        // Brackets are also part of real names, as in `[id]`.
        paths.any(|path| path == Path::new(&self.text) || self.matcher.is_match(path))
    }
}

enum Part {
    AnyDepth,
    Name(String),
    Wildcard(String, GlobMatcher),
}

impl Part {
    fn overlaps(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Name(one), Self::Name(other)) => one == other,
            // Brackets are also part of real names, as in `[id]`.
            (Self::Wildcard(text, glob), Self::Name(name))
            | (Self::Name(name), Self::Wildcard(text, glob)) => text == name || glob.is_match(name),
            (Self::Wildcard(one, _), Self::Wildcard(other, _)) => {
                let heads = [one, other].map(|text| text.split(WILDCARDS).next().unwrap_or_default());
                let tails = [one, other].map(|text| text.rsplit(WILDCARDS).next().unwrap_or_default());
                (heads[0].starts_with(heads[1]) || heads[1].starts_with(heads[0]))
                    && (tails[0].ends_with(tails[1]) || tails[1].ends_with(tails[0]))
            }
            (Self::AnyDepth, _) | (_, Self::AnyDepth) => true,
        }
    }
}

/// One file, or every path that a glob covers.
pub struct PathPattern {
    text: String,
    parts: Vec<Part>,
}

impl PathPattern {
    pub fn file(path: &str) -> Self {
        Self { text: path.into(), parts: path.split('/').map(|name| Part::Name(name.into())).collect() }
    }

    /// A literal name with no extension may be a folder, so it also covers that folder's contents.
    pub fn glob(text: &str) -> Self {
        let part = |name: &str| match name {
            "**" => Part::AnyDepth,
            _ if name.contains(WILDCARDS)
                && let Ok(glob) = Glob::new(name) =>
            {
                Part::Wildcard(name.into(), glob.compile_matcher())
            }
            _ => Part::Name(name.into()),
        };
        // Braces that span folders are treated as matching anything from that point on.
        let has_closed_braces = |name: &&str| name.matches('{').count() <= name.matches('}').count();
        let names = text.split('/').filter(|name| !matches!(*name, "" | "."));
        let mut parts: Vec<_> = names.clone().take_while(has_closed_braces).map(part).collect();
        parts.extend((parts.len() < names.count()).then_some(Part::AnyDepth));
        let is_plain = !matches!(parts.last(), Some(Part::AnyDepth | Part::Wildcard(..)));
        if text.ends_with('/') || (is_plain && Path::new(text).extension().is_none()) {
            parts.push(Part::AnyDepth);
        }
        Self { text: text.into(), parts }
    }

    /// Whether some path could match both. Returns true when unsure.
    pub fn overlaps(&self, other: &Self) -> bool {
        let ours = &self.parts;
        let theirs = &other.parts;
        // `agree[i][j]` is whether our first `i` parts and their first `j` parts can match the same path.
        let mut agree = vec![vec![false; theirs.len() + 2]; ours.len() + 2];
        agree[0][0] = true;
        for (i, j) in (0..=ours.len()).flat_map(|i| (0..=theirs.len()).map(move |j| (i, j))) {
            match (ours.get(i), theirs.get(j)) {
                _ if !agree[i][j] => {}
                (Some(Part::AnyDepth), _) | (_, Some(Part::AnyDepth)) => {
                    agree[i + 1][j] = true;
                    agree[i][j + 1] = true;
                }
                (Some(one), Some(other)) => agree[i + 1][j + 1] |= one.overlaps(other),
                _ => {}
            }
        }
        agree[ours.len()][theirs.len()]
    }
}

/// The globs that an agent has declared, and the files that it has changed.
#[derive(Default)]
pub struct FileSet {
    globs: Vec<PathPattern>,
    files: BTreeSet<String>,
}

impl FileSet {
    pub fn new(globs: &[String], files: &[String]) -> Self {
        Self {
            globs: globs.iter().map(|glob| PathPattern::glob(glob)).collect(),
            files: files.iter().cloned().collect(),
        }
    }

    fn files_covered_by<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a String> {
        let files = self.files.iter().filter(|_| !other.globs.is_empty());
        files.filter(|file| {
            let file = PathPattern::file(file);
            other.globs.iter().any(|glob| file.overlaps(glob))
        })
    }

    /// Returns the first `limit` overlaps of two sets, as real files rather than globs where possible.
    pub fn shared_with(&self, other: &Self, limit: usize) -> Vec<String> {
        let globs = self.globs.iter().filter(|glob| other.globs.iter().any(|theirs| glob.overlaps(theirs)));
        let mut found = BTreeSet::from_iter(globs.map(|glob| &glob.text));
        found.extend(self.files.intersection(&other.files).take(limit));
        found.extend(self.files_covered_by(other).take(limit));
        found.extend(other.files_covered_by(self).take(limit));
        found.into_iter().take(limit).cloned().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_overlap_where_one_path_could_match_both() {
        for (one, other, overlaps) in [
            ("src/**", "src/api/*.rs", true),
            ("src/api", "src/api/a.rs", true),
            ("src/api", "src/apis/a.rs", false),
            ("src/*.rs", "src/api/a.rs", false),
            ("src/**/*.rs", "src/**/*.css", false),
            ("**/*.md", "docs/a*", true),
            ("src/a.rs", "src/**/*.css", false),
            ("app/[id]/page.tsx", "app/[id]/*", true),
            ("src/{a,b}.rs", "src/b.rs", true),
            ("app/{src/a,lib/b}.rs", "app/src/a.rs", true),
            ("app/{src/a,lib/b}.rs", "docs/a.rs", false),
        ] {
            let one = PathPattern::glob(one);
            let other = PathPattern::glob(other);
            assert_eq!(
                [one.overlaps(&other), other.overlaps(&one)],
                [overlaps; 2],
                "{} {}",
                one.text,
                other.text
            );
        }
        assert!(
            !PathPattern::file("src/*").overlaps(&PathPattern::file("src/a")),
            "a file's name is no glob"
        );
    }

    #[test]
    fn a_file_glob_takes_the_files_that_the_same_declaration_covers() {
        let files = [".env", "web/.env.local", "web/a/b.js", ".venv/lib/x.py", "app/[id]/key"];
        for (glob, expected) in [
            ("**/.env*", &[".env", "web/.env.local"][..]),
            (".env*", &[".env"]),
            ("web/*", &["web/.env.local"]),
            ("./.venv", &[".venv/lib/x.py"]),
            ("web/", &["web/.env.local", "web/a/b.js"]),
            ("app/[id]/key", &["app/[id]/key"]),
        ] {
            let matcher = FileGlob::new(glob).unwrap();
            assert_eq!(
                Vec::from_iter(files.into_iter().filter(|file| matcher.matches(file.as_ref()))),
                expected
            );
            let claim = PathPattern::glob(glob);
            assert_eq!(
                Vec::from_iter(files.into_iter().filter(|file| claim.overlaps(&PathPattern::file(file)))),
                expected
            );
        }
    }

    #[test]
    fn declarations_are_split_and_checked() {
        assert_eq!(declare(&[" ./b, src/{a,b}.rs,b".into()]).unwrap(), ["b", "src/{a,b}.rs"]);
        for bad in ["/etc/*", "../other", "src/[a"] {
            assert!(declare(&[bad.into()]).unwrap_err().contains(bad));
        }
    }
}
