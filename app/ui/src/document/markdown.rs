//! Parses Markdown into blocks. Whatever Markdown would hide, such as a comment or a link's target, is kept.

use std::ops::Range;
use std::sync::Arc;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

use super::blocks::{Block, Content, Span, Style, of_code};

const OPTIONS: Options =
    Options::ENABLE_TABLES.union(Options::ENABLE_STRIKETHROUGH).union(Options::ENABLE_TASKLISTS);
const PREVIEW_BYTES: usize = 400;

/// The start of a text without its markup, for a row or a card.
pub fn preview(text: &str) -> String {
    let mut plain = String::new();
    let end = text.floor_char_boundary(PREVIEW_BYTES);
    for event in Parser::new_ext(&text[..end], OPTIONS) {
        match event {
            Event::Text(text) | Event::Code(text) | Event::Html(text) | Event::InlineHtml(text) => {
                plain += &text
            }
            Event::End(TagEnd::Heading(_)) => plain += ": ",
            Event::SoftBreak
            | Event::HardBreak
            | Event::Start(Tag::Item)
            | Event::End(TagEnd::Paragraph | TagEnd::TableCell) => plain += " ",
            _ => {}
        }
    }
    Vec::from_iter(plain.split_whitespace()).join(" ") + if end < text.len() { "…" } else { "" }
}

/// The characters that may lie between two pieces of text without being text themselves.
const PUNCTUATION: &str = "#*_-+>|:`~=[]()!\\<.";
const MAX_NESTING: u8 = 8;
const COLUMN_CHARS: std::ops::RangeInclusive<usize> = 6..=40;

#[derive(Default)]
struct Builder<'a> {
    source: &'a str,
    /// The end of the source that has been shown, or that is only mark-up.
    consumed: usize,
    blocks: Vec<Block>,
    spans: Vec<Span>,
    styles: Vec<Style>,
    heading: u8,
    list_depth: usize,
    quote_depth: usize,
    marker: Option<String>,
    /// For each open link, where its text begins among the spans, and its title.
    links: Vec<(usize, String)>,
    /// The language and the text of the open code block.
    code: Option<(String, String)>,
    rows: Vec<Vec<Vec<Span>>>,
}

pub fn parse(source: &str) -> Vec<Block> {
    let mut builder = Builder { source, ..Builder::default() };
    for (event, range) in Parser::new_ext(source, OPTIONS).into_offset_iter() {
        builder.take(event, range);
    }
    builder.consume(source.len()..source.len());
    builder.end_text();
    builder.blocks
}

impl Builder<'_> {
    /// Shows any text before `range` that the parser has skipped: link definitions and surplus table cells.
    fn consume(&mut self, range: Range<usize>) {
        let skipped = self.source.get(self.consumed..range.start).unwrap_or_default();
        if skipped.contains(|character: char| !character.is_whitespace() && !PUNCTUATION.contains(character))
        {
            self.spans.push(Span {
                text: format!(" {} ", skipped.trim()),
                style: Style { is_aside: true, ..Style::default() },
            });
        }
        self.consumed = self.consumed.max(range.end);
    }

    fn style(&self) -> Style {
        self.styles.last().cloned().unwrap_or_default()
    }

    fn push_style(&mut self, change: impl FnOnce(&mut Style)) {
        let mut style = self.style();
        change(&mut style);
        self.styles.push(style);
    }

    fn add_text(&mut self, text: &str, style: Style) {
        match (&mut self.code, self.spans.last_mut()) {
            (Some((_, code)), _) => code.push_str(text),
            (_, Some(last)) if last.style == style && self.links.is_empty() => last.text.push_str(text),
            _ => self.spans.push(Span { text: text.into(), style }),
        }
    }

    fn add_block(&mut self, block: Block) {
        let depth = |depth: usize| depth.min(MAX_NESTING.into()) as u8;
        let marker = self.marker.take();
        self.blocks.push(Block {
            list_depth: depth(self.list_depth),
            quote_depth: depth(self.quote_depth),
            marker,
            ..block
        });
    }

    fn end_text(&mut self) {
        if !self.spans.is_empty() {
            let spans = std::mem::take(&mut self.spans);
            self.add_block(Block::new(Content::Text { heading: self.heading, spans }));
        }
    }

    fn take(&mut self, event: Event<'_>, range: Range<usize>) {
        match &event {
            Event::Start(_) => self.consume(range.start..range.start),
            Event::End(_) => {}
            _ => self.consume(range.clone()),
        }
        match event {
            Event::Start(tag) => self.start(tag, range),
            Event::End(tag) => self.end(tag, range),
            Event::Text(text) | Event::Html(text) => self.add_text(&text, self.style()),
            Event::Code(text) | Event::InlineHtml(text) => {
                self.add_text(&text, Style { is_code: true, ..self.style() })
            }
            // Agents and people end a line where they mean one to end.
            Event::SoftBreak | Event::HardBreak => self.add_text("\n", self.style()),
            Event::TaskListMarker(is_done) => self.marker = Some(if is_done { "☑" } else { "☐" }.into()),
            Event::Rule => {
                self.end_text();
                self.add_block(Block::new(Content::Rule));
            }
            _ => self.add_text(&self.source[range], self.style()),
        }
    }

    fn start(&mut self, tag: Tag<'_>, range: Range<usize>) {
        match tag {
            Tag::Emphasis => self.push_style(|style| style.is_italic = true),
            Tag::Strong => self.push_style(|style| style.is_bold = true),
            Tag::Strikethrough => self.push_style(|style| style.is_struck = true),
            Tag::Link { dest_url, title, .. } | Tag::Image { dest_url, title, .. } => {
                self.push_style(|style| style.link = Some(dest_url.as_ref().into()));
                self.links.push((self.spans.len(), title.into_string()));
            }
            Tag::TableHead | Tag::TableRow => self.rows.push(Vec::new()),
            Tag::TableCell => {}
            block => {
                self.end_text();
                self.start_block(block, range);
            }
        }
    }

    fn start_block(&mut self, tag: Tag<'_>, range: Range<usize>) {
        let source = &self.source[range.clone()];
        match tag {
            Tag::Heading { level, .. } => self.heading = level as u8,
            Tag::BlockQuote(_) => self.quote_depth += 1,
            Tag::Item => {
                self.list_depth += 1;
                let item = source.trim_start();
                let digits = item.find(|character: char| !character.is_ascii_digit()).unwrap_or(0);
                self.marker = Some(if digits > 0 { format!("{}.", &item[..digits]) } else { "•".into() });
                self.consumed = self.consumed.max(range.end - item.len() + digits);
            }
            Tag::HtmlBlock => self.code = Some(("html".into(), String::new())),
            Tag::CodeBlock(CodeBlockKind::Indented) => self.code = Some(Default::default()),
            Tag::CodeBlock(CodeBlockKind::Fenced(info)) => {
                self.consumed = self.consumed.max(range.start + source.find('\n').unwrap_or(source.len()));
                let is_language = info.len() <= 12
                    && info.chars().all(|it| it.is_ascii_alphanumeric() || "+#-".contains(it));
                if !is_language {
                    self.add_text(&info, Style { is_aside: true, ..Style::default() });
                    self.end_text();
                }
                self.code = Some((info.split([' ', ',']).next().unwrap_or_default().into(), String::new()));
            }
            _ => {}
        }
    }

    fn end(&mut self, tag: TagEnd, range: Range<usize>) {
        match tag {
            TagEnd::Emphasis | TagEnd::Strong | TagEnd::Strikethrough => _ = self.styles.pop(),
            TagEnd::Link | TagEnd::Image => {
                self.consumed = self.consumed.max(range.end);
                self.end_link();
            }
            TagEnd::TableCell => {
                let cell = std::mem::take(&mut self.spans);
                self.rows.last_mut().into_iter().for_each(|row| row.push(cell.clone()));
            }
            TagEnd::TableHead | TagEnd::TableRow => {
                self.consume(range.end..range.end);
                if let Some(cell) = self.rows.last_mut().and_then(|row| row.last_mut()) {
                    cell.append(&mut self.spans);
                }
            }
            TagEnd::Table => self.end_table(),
            TagEnd::CodeBlock | TagEnd::HtmlBlock => {
                let (language, code) = self.code.take().unwrap_or_default();
                let code = code.replace("\r\n", "\n");
                of_code(code.strip_suffix('\n').unwrap_or(&code), &language)
                    .into_iter()
                    .for_each(|block| self.add_block(block));
            }
            block => {
                self.end_text();
                match block {
                    TagEnd::Heading(_) => self.heading = 0,
                    TagEnd::BlockQuote(_) => self.quote_depth -= 1,
                    TagEnd::Item => {
                        if self.marker.is_some() {
                            self.add_block(Block::new(Content::Text { heading: 0, spans: Vec::new() }));
                        }
                        self.list_depth -= 1;
                    }
                    _ => {}
                }
            }
        }
    }

    fn end_link(&mut self) {
        let link = self.styles.pop().and_then(|style| style.link);
        let (first, title) = self.links.pop().unwrap_or_default();
        let text = String::from_iter(self.spans.iter().skip(first).map(|span| span.text.as_str()));
        let hidden = [link.as_deref().filter(|target| **target != text), Some(&*title)];
        let hidden = Vec::from_iter(hidden.into_iter().flatten().filter(|part| !part.is_empty())).join(", ");
        if !hidden.is_empty() {
            self.spans.push(Span {
                text: format!(" ({hidden})"),
                style: Style { is_aside: true, link, ..Style::default() },
            });
        }
    }

    fn end_table(&mut self) {
        let rows = std::mem::take(&mut self.rows);
        let width = |column: usize| {
            let lengths = rows
                .iter()
                .filter_map(|row| row.get(column))
                .map(|cell| cell.iter().map(|span| span.text.len()).sum());
            lengths.max().unwrap_or(0).clamp(*COLUMN_CHARS.start(), *COLUMN_CHARS.end()) as f32 + 3.0
        };
        let widths = Vec::from_iter((0..rows.first().map_or(0, Vec::len)).map(width));
        let total: f32 = widths.iter().sum();
        let shares = Arc::<[f32]>::from_iter(widths.iter().map(|width| width / total));
        for (index, cells) in rows.into_iter().enumerate() {
            let row = Content::Row { cells, is_header: index == 0, shares: shares.clone() };
            self.add_block(Block { is_joined: index > 0, ..Block::new(row) });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(source: &str) -> Vec<String> {
        parse(source).iter().map(Block::text).collect()
    }

    #[test]
    fn lists_tables_and_code_become_blocks() {
        let source = "# Plan\r\n\r\n7. Add **it**\r\n   ```rust\r\n   let a;\r\n   ```\r\n- [x] Done\r\n\r\n| A | B |\r\n|---|---|\r\n| 1 | `2` |\r\n";
        assert_eq!(shown(source), ["Plan", "7. Add it", "let a;", "☑ Done", "A | B", "1 | 2"]);
    }

    #[test]
    fn a_link_shows_its_real_target() {
        assert_eq!(
            shown("[https://good.test](https://evil.test) <https://a.test>"),
            ["https://good.test (https://evil.test) https://a.test"]
        );
    }

    #[test]
    fn nothing_that_was_written_is_hidden() {
        for source in [
            "<!-- SECRET -->",
            "a <span title='SECRET'>b</span>",
            "<details><summary>a</summary>\n\nSECRET\n</details>",
            "[a]: https://a.test 'SECRET'",
            "[a]: one\n[a]: SECRET\n\n[a]",
            "[//]: # (SECRET)\ntext",
            "> [a]: SECRET\n\n- [b]: other",
            "[a](b 'SECRET')",
            "[](SECRET)",
            "![SECRET](https://a.test/a.png)",
            "![a](SECRET)",
            "| a |\n|---|\n| b | SECRET |\n| c |",
            "```sh SECRET\nls\n```",
            "# a {#SECRET}",
            "---\nSECRET: 1\n---\n",
        ] {
            assert!(shown(source).concat().contains("SECRET"), "{source}");
        }
    }
}
