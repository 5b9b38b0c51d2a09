//! Queries on the index. Each covers only the stores that the caller's environment names.

use std::collections::HashMap;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use rusqlite::named_params;

use super::index::{PASSAGE_BITS, passages_of};
use super::terms::Term;
use super::{Day, Index, Place, Query, SearchResults, Session, Terms, Tokens};
use crate::Result;
use crate::db::{Json, refuse};

const MAX_QUERY_BYTES: usize = 1000;
/// A project's sessions include those that ran in subfolders that no longer exist.
const FILTER: &str = "+store IN (SELECT value FROM json_each(:stores))
    AND (:provider IS NULL OR provider = :provider)
    AND (:project IS NULL OR project = :project OR substr(project, 1, length(:project) + 1) = :project || '/')";

/// Most searches for common words are answered from this many of the newest sessions.
const RECENT_SESSIONS: u32 = 500;

/// The sorted `(session, passage)` pairs that contain a term's words. None for a term with no words.
type Hits = Option<Vec<(i64, i64)>>;

fn of_session(hits: &[(i64, i64)], session: i64) -> impl Iterator<Item = i64> {
    hits[hits.partition_point(|hit| hit.0 < session)..]
        .iter()
        .take_while(move |hit| hit.0 == session)
        .map(|hit| hit.1)
}

impl Index {
    pub fn search(&self, stores: &[String], query: &Query) -> Result<SearchResults> {
        if query.text.len() > MAX_QUERY_BYTES {
            return refuse(format!("the search is over the limit of {MAX_QUERY_BYTES} bytes"));
        }
        self.0.atomically(|| {
            let terms = Terms::of(&query.text);
            let hits: Vec<Hits> = terms.0.iter().map(|term| self.hits(term)).collect::<Result<_>>()?;
            let has_all = |id: &i64| hits.iter().flatten().all(|hits| of_session(hits, *id).next().is_some());
            let mut candidates = self.candidates(
                stores,
                query,
                None,
                query.limit.max(RECENT_SESSIONS * u32::from(!hits.is_empty())),
            )?;
            candidates.retain(has_all);
            let mut sessions = self.matching(&candidates, &terms, &hits, query.limit, true)?;
            if !hits.is_empty() && sessions.len() < query.limit as usize {
                let rarest = hits.iter().flatten().min_by_key(|hits| hits.len());
                let among = rarest.map(|hits| {
                    hits.chunk_by(|one, next| one.0 == next.0).map(|run| run[0].0).filter(has_all).collect()
                });
                candidates = self.candidates(stores, query, among, u32::MAX)?;
                sessions = self.matching(&candidates, &terms, &hits, query.limit, true)?;
            }
            // A retry without punctuation finds a word that was typed with a question mark after it. Short
            // terms are not retried, because `C++` would match any `c`.
            let may_ignore_punctuation =
                |term: &Term| !term.needs_text_check() || term.words.concat().len() > 2;
            if sessions.is_empty() && terms.0.iter().all(may_ignore_punctuation) {
                sessions = self.matching(&candidates, &terms, &hits, query.limit, false)?;
            }
            let days = query.days_at_offset.map(|offset| self.days(stores, query, offset)).transpose()?;
            let sql =
                "SELECT DISTINCT provider FROM sessions WHERE +store IN (SELECT value FROM json_each(?))";
            Ok(SearchResults {
                providers: self.0.rows(sql, [Json(stores)], |row| row.get(0))?.into_iter().collect(),
                sessions,
                days: days.unwrap_or_default(),
                problems: self.problems(stores)?,
                is_partial: false,
            })
        })
    }

    /// A subagent's hits count for the session that it is grouped under.
    fn hits(&self, term: &Term) -> Result<Hits> {
        let Some(phrase) = term.phrase() else { return Ok(None) };
        let sql =
            "SELECT id, family FROM sessions INDEXED BY subagents WHERE parent IS NOT NULL AND family != id";
        let families: HashMap<i64, i64> =
            self.0.rows(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))?.into_iter().collect();
        let hit = |id: i64| (*families.get(&(id >> PASSAGE_BITS)).unwrap_or(&(id >> PASSAGE_BITS)), id);
        let mut hits = self
            .0
            .rows("SELECT rowid FROM words WHERE words MATCH ?", [phrase], |row| row.get(0).map(hit))?;
        hits.sort();
        Ok(Some(hits))
    }

    /// Returns session rows, newest first.
    fn candidates(
        &self,
        stores: &[String],
        query: &Query,
        among: Option<Vec<i64>>,
        limit: u32,
    ) -> Result<Vec<i64>> {
        let choice =
            if among.is_some() { "id IN (SELECT value FROM json_each(:among))" } else { ":among IS NULL" };
        let sql = format!(
            "SELECT id FROM sessions WHERE {choice} AND +family = id AND NOT is_empty AND {FILTER}
             AND +updated_at >= :since AND +updated_at < :until ORDER BY updated_at DESC LIMIT :limit"
        );
        let parameters = named_params! {
            ":among": among.map(Json),
            ":stores": Json(stores),
            ":provider": query.provider,
            ":project": query.project,
            ":since": query.since.map_or(i64::MIN, Timestamp::as_millisecond),
            ":until": query.until.map_or(i64::MAX, Timestamp::as_millisecond),
            ":limit": limit,
        };
        self.0.rows(&sql, parameters, |row| row.get(0))
    }

    fn matching(
        &self,
        rows: &[i64],
        terms: &Terms,
        hits: &[Hits],
        limit: u32,
        is_strict: bool,
    ) -> Result<Vec<Session>> {
        let mut sessions = Vec::new();
        'rows: for row in rows {
            if sessions.len() >= limit as usize {
                break;
            }
            let mut snippet = None;
            for (term, hits) in terms.0.iter().zip(hits) {
                let must_check_text = is_strict && term.needs_text_check();
                if snippet.is_none() || must_check_text {
                    let Some(text) =
                        self.passage_with(*row, hits, |text| !must_check_text || term.is_in(text))?
                    else {
                        continue 'rows;
                    };
                    snippet.get_or_insert_with(|| Terms(vec![term.clone()]).snippet(&text));
                }
            }
            sessions.push(Session { snippet, ..self.session(*row)? });
        }
        Ok(sessions)
    }

    fn passage_with(
        &self,
        session: i64,
        hits: &Hits,
        is_match: impl Fn(&str) -> bool,
    ) -> Result<Option<String>> {
        let mut ids = Vec::from_iter(hits.iter().flat_map(|hits| of_session(hits, session)));
        if hits.is_none() {
            let sql = "SELECT id FROM passages WHERE id BETWEEN ? AND ?";
            for member in self.family(session)? {
                ids.extend(self.0.rows(sql, passages_of(member).into_inner(), |row| row.get::<_, i64>(0))?);
            }
        }
        for id in ids {
            if let Some(text) = self.passage(id)?.filter(|text| is_match(text)) {
                return Ok(Some(text));
            }
        }
        Ok(None)
    }

    /// Returns the session's row, followed by those of its subagents.
    pub fn family(&self, session: i64) -> Result<Vec<i64>> {
        let sql = "SELECT id FROM sessions WHERE family = ?1 OR id = ?1 ORDER BY id != ?1, started_at";
        self.0.rows(sql, [session], |row| row.get(0))
    }

    pub fn session(&self, row: i64) -> Result<Session> {
        let about = self.reading(row)?.about;
        let family = self.family(row)?;
        let mut skipped = about.skipped;
        for subagent in family.iter().skip(1) {
            skipped += self.reading(*subagent)?.about.skipped;
        }
        let sql = "SELECT provider, project, started_at, updated_at, input, output FROM sessions, (
                SELECT total(input) input, total(output) output FROM spending
                WHERE session IN (SELECT value FROM json_each(?2)) AND NOT is_copy
            ) WHERE id = ?1";
        let time = |milliseconds: i64| Timestamp::from_millisecond(milliseconds).unwrap_or_default();
        let found = self.0.rows(sql, (row, Json(&family)), |row| {
            Ok(Session {
                provider: row.get(0)?,
                project: row.get(1)?,
                started_at: time(row.get(2)?),
                updated_at: time(row.get(3)?),
                tokens: token_totals(row)?,
                ..Session::default()
            })
        })?;
        let Some(found) = found.into_iter().next() else {
            return refuse("the session has just been removed");
        };
        Ok(Session {
            title: about.heading(),
            id: about.id.into(),
            cwd: about.cwd,
            model: about.model,
            parent: about.parent,
            forked_from: about.forked_from,
            subagents: family.len() as u32 - 1,
            skipped,
            ..found
        })
    }

    pub fn place(&self, row: i64) -> Result<Option<Place>> {
        let sql = "SELECT store, key FROM sessions WHERE id = ?";
        Ok(self
            .0
            .rows(sql, [row], |found| Ok(Place { row, store: found.get(0)?, key: found.get(1)? }))?
            .pop())
    }

    /// Finds another session in the same store by a substring of its key.
    pub fn find_sibling(&self, of: &Place, key_part: &str) -> Result<Option<Place>> {
        let sql = "SELECT id FROM sessions WHERE store = ? AND id != ? AND instr(key, ?) LIMIT 1";
        let row = self.0.rows(sql, (&of.store, of.row, key_part), |row| row.get::<_, i64>(0))?.pop();
        row.map_or(Ok(None), |row| self.place(row))
    }

    /// Finds a session by its native id or a prefix of it.
    pub fn find(&self, stores: &[String], id: &str) -> Result<Option<Place>> {
        let sql =
            "SELECT id, native FROM sessions WHERE native BETWEEN ?1 AND ?1 || char(1114111) AND ?1 != ''
            AND +store IN (SELECT value FROM json_each(?2)) ORDER BY native = ?1 DESC, updated_at DESC";
        let found =
            self.0.rows(sql, (id.trim(), Json(stores)), |row| Ok((row.get(0)?, row.get::<_, String>(1)?)))?;
        let Some((row, native)) = found.first() else { return Ok(None) };
        match found.iter().find(|(_, other)| other != native && native != id.trim()) {
            Some((_, other)) => refuse(format!("{id:?} starts both {native} and {other}; give more of it")),
            None => self.place(*row),
        }
    }

    /// Tokens count on the day when they were spent. The search text is ignored.
    fn days(&self, stores: &[String], query: &Query, offset: i32) -> Result<Vec<Day>> {
        let sql = format!(
            "SELECT (at + :offset) / 86400 day, provider, total(input) input, total(output) output
             FROM sessions CROSS JOIN spending ON session = id
             WHERE {FILTER} AND NOT is_copy AND at >= :since AND at < :until GROUP BY day, provider"
        );
        let parameters = named_params! {
            ":offset": offset,
            ":stores": Json(stores),
            ":provider": query.provider,
            ":project": query.project,
            ":since": query.since.map_or(0, Timestamp::as_second),
            ":until": query.until.map_or(i64::MAX, Timestamp::as_second),
        };
        self.0.rows(&sql, parameters, |row| {
            let midnight = Timestamp::from_second(row.get::<_, i64>(0)? * 86_400).unwrap_or_default();
            Ok(Day {
                date: TimeZone::UTC.to_datetime(midnight).date(),
                provider: row.get(1)?,
                tokens: token_totals(row)?,
            })
        })
    }
}

fn token_totals(row: &rusqlite::Row<'_>) -> rusqlite::Result<Tokens> {
    Ok(Tokens { input: row.get::<_, f64>("input")? as u64, output: row.get::<_, f64>("output")? as u64 })
}
