//! Declared files, and whether two sets of them can meet.

use std::collections::BTreeSet;
use std::path::Path;

use globset::{Glob, GlobBuilder, GlobMatcher};

const MOST_GLOBS: usize = 200;
const LONGEST_GLOB: usize = 500;
const WILD: [char; 6] = ['*', '?', '[', ']', '{', '}'];

/// Splits a list at the commas that are outside braces.
pub fn split(list: &str) -> Vec<String> {
    let mut depth = 0;
    let is_separator = |character: char| {
        depth += i32::from(character == '{') - i32::from(character == '}');
        character == '\n' || (character == ',' && depth <= 0)
    };
    list.split(is_separator).map(str::trim).filter(|glob| !glob.is_empty()).map(str::to_owned).collect()
}

/// Globs relative to the project's root, each in its one spelling.
pub fn declare(lists: &[String]) -> Result<Vec<String>, String> {
    let globs: BTreeSet<_> = lists
        .iter()
        .flat_map(|list| split(list))
        .map(|glob| glob.trim_start_matches("./").to_owned())
        .collect();
    if globs.len() > MOST_GLOBS || globs.iter().any(|glob| glob.len() > LONGEST_GLOB) {
        return Err(format!("declare at most {MOST_GLOBS} globs of up to {LONGEST_GLOB} bytes"));
    }
    globs.iter().try_for_each(|glob| FileGlob::new(glob).map(drop))?;
    Ok(globs.into_iter().collect())
}

/// A glob as `--files` reads it, for choosing real files. `*` stays within one folder, `**` spans
/// any number, and a name with no wildcard at its end also covers all that is in such a folder.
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
        let covers_folder = written.ends_with('/') || !text.rsplit('/').next().unwrap_or(text).contains(WILD);
        Ok(Self { text: text.into(), matcher, covers_folder })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The file or folder that holds all that it can match.
    pub fn fixed_start(&self) -> String {
        Vec::from_iter(self.text.split('/').take_while(|name| !name.contains(WILD))).join("/")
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
    Wild(String, GlobMatcher),
}

impl Part {
    fn meets(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Name(one), Self::Name(other)) => one == other,
            // Brackets are also part of real names, as in `[id]`.
            (Self::Wild(text, glob), Self::Name(name)) | (Self::Name(name), Self::Wild(text, glob)) => {
                text == name || glob.is_match(name)
            }
            (Self::Wild(one, _), Self::Wild(other, _)) => {
                let heads = [one, other].map(|text| text.split(WILD).next().unwrap_or_default());
                let tails = [one, other].map(|text| text.rsplit(WILD).next().unwrap_or_default());
                (heads[0].starts_with(heads[1]) || heads[1].starts_with(heads[0]))
                    && (tails[0].ends_with(tails[1]) || tails[1].ends_with(tails[0]))
            }
            (Self::AnyDepth, _) | (_, Self::AnyDepth) => true,
        }
    }
}

/// A file, or all that a glob covers.
pub struct Claim {
    text: String,
    parts: Vec<Part>,
    is_file: bool,
}

impl Claim {
    pub fn file(path: &str) -> Self {
        Self {
            text: path.into(),
            parts: path.split('/').map(|name| Part::Name(name.into())).collect(),
            is_file: true,
        }
    }

    /// A plain name with no extension may be a folder, and covers what is in it.
    pub(crate) fn glob(text: &str) -> Self {
        let part = |name: &str| match name {
            "**" => Part::AnyDepth,
            _ if name.contains(WILD)
                && let Ok(glob) = Glob::new(name) =>
            {
                Part::Wild(name.into(), glob.compile_matcher())
            }
            _ => Part::Name(name.into()),
        };
        // Braces that span folders could stand for anything from there on.
        let is_whole = |name: &&str| name.matches('{').count() <= name.matches('}').count();
        let names = text.split('/').filter(|name| !matches!(*name, "" | "."));
        let mut parts: Vec<_> = names.clone().take_while(is_whole).map(part).collect();
        parts.extend((parts.len() < names.count()).then_some(Part::AnyDepth));
        let is_plain = !matches!(parts.last(), Some(Part::AnyDepth | Part::Wild(..)));
        if text.ends_with('/') || (is_plain && Path::new(text).extension().is_none()) {
            parts.push(Part::AnyDepth);
        }
        Self { text: text.into(), parts, is_file: false }
    }

    pub fn all(globs: &[String], files: &[String]) -> Vec<Self> {
        globs.iter().map(|glob| Self::glob(glob)).chain(files.iter().map(|file| Self::file(file))).collect()
    }

    /// Whether some path could be in both. In doubt, it could.
    pub fn meets(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.parts, &other.parts);
        // Whether the first `i` of ours and the first `j` of theirs can be the same path.
        let mut agree = vec![vec![false; theirs.len() + 2]; ours.len() + 2];
        agree[0][0] = true;
        for (i, j) in (0..=ours.len()).flat_map(|i| (0..=theirs.len()).map(move |j| (i, j))) {
            match (ours.get(i), theirs.get(j)) {
                _ if !agree[i][j] => {}
                (Some(Part::AnyDepth), _) | (_, Some(Part::AnyDepth)) => {
                    (agree[i + 1][j], agree[i][j + 1]) = (true, true)
                }
                (Some(one), Some(other)) => agree[i + 1][j + 1] |= one.meets(other),
                _ => {}
            }
        }
        agree[ours.len()][theirs.len()]
    }
}

/// Where two sets meet, by real files rather than globs wherever it can.
pub fn shared(ours: &[Claim], theirs: &[Claim]) -> Vec<String> {
    let their_files: BTreeSet<_> =
        theirs.iter().filter(|claim| claim.is_file).map(|claim| &claim.text).collect();
    let their_globs: Vec<_> = theirs.iter().filter(|claim| !claim.is_file).collect();
    let mut found = BTreeSet::new();
    for claim in ours {
        if !claim.is_file {
            let met = theirs.iter().filter(|other| claim.meets(other));
            found.extend(met.map(|other| if other.is_file { &other.text } else { &claim.text }));
        } else if their_files.contains(&claim.text) || their_globs.iter().any(|glob| claim.meets(glob)) {
            found.insert(&claim.text);
        }
    }
    found.into_iter().cloned().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn globs_meet_where_one_path_could_match_both() {
        for (one, other, meets) in [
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
            let (one, other) = (Claim::glob(one), Claim::glob(other));
            assert_eq!([one.meets(&other), other.meets(&one)], [meets; 2], "{} {}", one.text, other.text);
        }
        assert!(!Claim::file("src/*").meets(&Claim::file("src/a")), "a file's name is no glob");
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
            let claim = Claim::glob(glob);
            assert_eq!(
                Vec::from_iter(files.into_iter().filter(|file| claim.meets(&Claim::file(file)))),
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
