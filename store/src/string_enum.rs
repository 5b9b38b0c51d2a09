//! Enums whose variants are fixed strings in JSON, in SQLite and on the command line.

macro_rules! string_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$variant_meta:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$variant_meta])* #[serde(rename = $word)] $variant,)*
        }

        impl $name {
            pub fn word(self) -> &'static str {
                match self {
                    $(Self::$variant => $word,)*
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(self.word())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(word: &str) -> Result<Self, String> {
                match word.trim().to_lowercase().replace('-', "_").as_str() {
                    $($word => Ok(Self::$variant),)*
                    _ => Err(format!("{word:?} is not one of {}", [$($word),*].join(", "))),
                }
            }
        }

        impl rusqlite::ToSql for $name {
            fn to_sql(&self, slot: rusqlite::types::Assign) -> rusqlite::Result<()> {
                slot.assign_transient_text(self.word())
            }
        }

        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                let word = serde::de::value::StrDeserializer::<serde::de::value::Error>::new(value.as_str()?);
                serde::Deserialize::deserialize(word).map_err(rusqlite::types::FromSqlError::other)
            }
        }
    };
}

pub(crate) use string_enum;
