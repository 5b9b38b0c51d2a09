//! Draws the rows of a diff that are on screen.

use std::sync::Arc;

use bridgeview_git::Change;
use bridgeview_store::Agent;
use egui::{Color32, Rect, Role, ScrollArea, Sense, Stroke, Ui, pos2, vec2};

use super::code::{CodePainter, NUMBER_WIDTH, SIGN_WIDTH};
use super::contents::Version;
use super::file::Kind;
use super::rows::{HEADER_HEIGHT, RowKind, Shape};
use super::{Request, Viewer, card_field, cards, is_split};
use crate::actions::Action;
use crate::features::wording::count;
use crate::scene::{Intent, Scene};
use crate::tokens::{GAP, ICON, LINE, PADDING, RADIUS, ROW, SIDEBAR_WIDTH, Tokens};
use crate::widgets::{Button, Icon, Line, clickable, labelled, outline, paint_icon};

/// What a click does. It takes effect once all rows have been drawn.
enum Click {
    Select,
    Extend,
    Activate,
    Comment,
    Request(Request),
}

/// Returns whether a row was clicked.
pub(super) fn show(ui: &mut Ui, scene: &mut Scene<'_, Viewer>, author: Option<&Agent>) -> bool {
    let tokens = scene.tokens;
    let cell = ui.fonts_mut(|fonts| fonts.glyph_width(&tokens.code().font, '0'));
    let width = ui.available_width();
    let columns =
        |width: f32, numbers: f32| ((width - PADDING) / cell - numbers * NUMBER_WIDTH - SIGN_WIDTH) as usize;
    let shape = Shape {
        columns: columns(width, 2.0),
        side_columns: is_split(scene, width).then(|| columns(width / 2.0, 1.0)),
    };
    let viewer = &mut *scene.own;
    viewer.height = ui.available_height();
    if viewer.shape != shape {
        viewer.rearrange(|viewer| viewer.shape = shape);
    }
    viewer.reveal_cursor();
    viewer.fetch_visible_files();
    let total = viewer.rows.last().map_or(0.0, |row| row.top + row.height) + 2.0 * ROW;
    let mut area = ScrollArea::vertical().id_salt("diff").auto_shrink(false);
    if std::mem::take(&mut viewer.has_moved_offset) {
        area = area.vertical_scroll_offset(viewer.offset.min(total - viewer.height).max(0.0));
    }
    let mut click = None;
    let mut measured = Vec::new();
    let shown = area.show_viewport(ui, |ui, viewport| {
        ui.set_height(total);
        let whole = ui.max_rect();
        let visible = scene.own.row_at_height(viewport.top())
            ..scene.own.rows.len().min(scene.own.row_at_height(viewport.bottom()) + 1);
        // A field that is not drawn would lose the keyboard focus.
        let field = ui.memory(|memory| memory.focused()).or(*scene.state.focus.requested_field());
        let written = field.and_then(|field| {
            scene
                .own
                .rows
                .iter()
                .position(|row| matches!(&row.kind, RowKind::Card(card, _) if card_field(card) == field))
        });
        for index in visible.clone().chain(written.filter(|index| !visible.contains(index))) {
            let row = &scene.own.rows[index];
            let rect = Rect::from_min_size(whole.min + vec2(0.0, row.top), vec2(whole.width(), row.height));
            let clicked = match row.kind.clone() {
                RowKind::Header => header(ui, tokens, scene.own, index, rect),
                RowKind::Card(card, is_at_its_lines) => {
                    let height = cards::show(ui, scene, author, (index, &card, is_at_its_lines), rect);
                    measured.extend(((height - rect.height()).abs() > 0.5).then_some((card, height)));
                    None
                }
                _ => body(ui, tokens, scene.own, (index, cell, author.is_some()), rect),
            };
            click = click.take().or(clicked.map(|click| (index, click)));
        }
        // A file's heading stays at the top while its lines are on screen.
        let viewer = &*scene.own;
        if let Some(first) = viewer.rows.get(visible.start).filter(|first| first.kind != RowKind::Header) {
            let end = viewer.rows.get(viewer.header_of(first.file + 1)).map_or(f32::MAX, |next| next.top);
            let top = whole.min + vec2(0.0, viewport.top().min(end - HEADER_HEIGHT));
            let index = viewer.header_of(first.file);
            let clicked = header(
                ui,
                tokens,
                viewer,
                index,
                Rect::from_min_size(top, vec2(whole.width(), HEADER_HEIGHT)),
            );
            click = clicked.map(|click| (index, click)).or(click.take());
        }
    });
    let viewer = &mut *scene.own;
    if !viewer.has_moved_offset {
        viewer.follow_scroll(shown.state.clamped_offset().y, ui.memory(|memory| memory.focused().is_some()));
    }
    let drag = ui.input(|input| {
        input
            .pointer
            .press_origin()
            .zip(input.pointer.latest_pos())
            .filter(|_| input.pointer.is_decidedly_dragging())
    });
    let lines = shown.inner_rect.with_max_x(shown.inner_rect.right() - 2.0 * PADDING);
    let drag = drag
        .filter(|(from, _)| lines.contains(*from) && !scene.has_dialog && ui.ctx().dragged_id().is_none());
    let is_dragging =
        drag.is_some_and(|(from, to)| viewer.drag_over([from, to].map(|point| point.y - lines.top())));
    let was_clicked = click.is_some() || is_dragging;
    match click {
        Some((index, Click::Extend)) => viewer.select_to(index),
        Some((index, Click::Comment)) => {
            if !viewer.selection().contains(&index) {
                viewer.move_to(index);
            }
            scene.intents.push(Intent::Action(Action::Comment));
        }
        Some((index, click)) => {
            viewer.move_to(index);
            match click {
                Click::Activate => _ = viewer.activate(),
                Click::Request(request) => viewer.requests.push(request),
                _ => viewer.reveals = false,
            }
        }
        None => {}
    }
    let has_resized = !measured.is_empty();
    if has_resized {
        viewer.rearrange(|viewer| viewer.card_heights.extend(measured));
        viewer.reveals |= ui.memory(|memory| memory.focused().is_some());
    }
    if cards::close_drafts(ui, scene) || has_resized || was_clicked {
        ui.request_repaint();
    }
    was_clicked
}

impl Viewer {
    fn reveal_cursor(&mut self) {
        if let Some(row) = self.rows.get(self.cursor).filter(|_| std::mem::take(&mut self.reveals)) {
            let above = if row.kind == RowKind::Header { 0.0 } else { HEADER_HEIGHT + LINE };
            self.offset = self
                .offset
                .max(row.top + row.height + 2.0 * LINE - self.height)
                .min(row.top - above)
                .max(0.0);
            self.has_moved_offset = true;
        }
    }

    /// The cursor stays on screen, so that a key never acts on what the user cannot see.
    fn follow_scroll(&mut self, offset: f32, is_typing: bool) {
        let has_scrolled = (std::mem::replace(&mut self.offset, offset) - offset).abs() > 0.5;
        if has_scrolled && !is_typing && self.selection_start.is_none() {
            let first = self.row_at_height(if offset > 0.0 { offset + HEADER_HEIGHT } else { 0.0 });
            self.cursor = self.cursor.min(self.row_at_height(offset + self.height - LINE)).max(first);
        }
    }

    /// Selects the lines between two heights on screen. Returns whether the drag began on a line.
    fn drag_over(&mut self, heights: [f32; 2]) -> bool {
        let [from, to] = heights.map(|y| self.row_at_height(self.offset + y));
        let is_on_line = self.rows.get(from).is_some_and(|row| row.line_indices().next().is_some());
        if is_on_line {
            self.move_to(from);
            self.select_to(to);
            self.reveals = false;
        }
        is_on_line
    }

    fn fetch_visible_files(&mut self) {
        let [first, last] = [self.offset, self.offset + self.height]
            .map(|y| self.rows.get(self.row_at_height(y)).map(|row| row.file));
        for place in first.zip(last).into_iter().flat_map(|(first, last)| first..=last) {
            let diff = self.files[place].diff.clone();
            if self.is_folded(place) || (diff.change.binary && !diff.is_image()) {
                continue;
            }
            self.contents.want(&diff.change.path, &diff.change.new_blob);
            self.contents.want(&diff.change.path, &diff.change.old_blob);
            if let Some(count) = self
                .contents
                .text(&diff.change.new_blob)
                .filter(|_| diff.has_open_end())
                .map(|text| text.lines.len())
            {
                self.rearrange(|viewer| Arc::make_mut(&mut viewer.files[place].diff).close_end(count));
            }
        }
    }
}

fn mark_cursor(ui: &Ui, tokens: Tokens, viewer: &Viewer, index: usize, rect: Rect) {
    if viewer.selection().contains(&index) {
        ui.painter().rect_filled(rect, 0, tokens.accent().gamma_multiply(0.16));
        ui.painter().rect_filled(rect.with_max_x(rect.left() + 2.0), 0, tokens.working());
    }
}

fn header(ui: &Ui, tokens: Tokens, viewer: &Viewer, index: usize, rect: Rect) -> Option<Click> {
    let place = viewer.rows[index].file;
    let file = &viewer.files[place];
    let change = &file.diff.change;
    let path = file.path();
    let is_folded = viewer.is_folded(place);
    let response = clickable(ui, rect, ui.scope_id().with(("heading", place)), || {
        format!("{} {path}", if is_folded { "Unfold" } else { "Fold" })
    });
    let mut click = response
        .clicked()
        .then_some(Click::Activate)
        .or(response.secondary_clicked().then_some(Click::Comment));
    ui.painter().rect_filled(rect, 0, tokens.card());
    ui.painter().hline(rect.x_range(), rect.bottom() - 0.5, Stroke::new(1.0, tokens.line()));
    mark_cursor(ui, tokens, viewer, index, rect);
    let mut line = Line::new(ui, rect.shrink2(vec2(PADDING, 0.0)), tokens);
    let boxes = [
        ("Viewed", file.is_viewed, Request::ToggleViewed as fn(String) -> Request),
        ("Include", file.is_included, Request::ToggleIncluded),
    ];
    for (name, is_ticked, request) in boxes {
        let Some(is_ticked) = is_ticked else { continue };
        let right = line.rect.right();
        line.right().text(name, tokens.detail()).tick(is_ticked);
        if line
            .clickable(rect.with_min_x(line.rect.right()).with_max_x(right + GAP), &format!("{name} {path}"))
            .clicked()
        {
            click = Some(Click::Request(request(path.into())));
        }
        line.space(GAP);
    }
    if (viewer.cursor == index || ui.rect_contains_pointer(rect))
        && let Some(target) = viewer.discardable_at(index)
    {
        if line.add(Button::icon(Icon::Undo2, &format!("Discard the change to {path}"))).clicked() {
            click = Some(Click::Request(Request::Discard(target)));
        }
        if line.add(Button::icon(Icon::MessageSquarePlus, &format!("Comment on {path}"))).clicked() {
            click = Some(Click::Comment);
        }
    }
    let title = change.old_path.as_ref().map_or(path.into(), |old| format!("{old} → {path}"));
    line.left().icon(if is_folded { Icon::ChevronRight } else { Icon::ChevronDown }, tokens.weak());
    line.text_leaving(
        &title,
        tokens.code().color(if file.is_to_read() { tokens.strong() } else { tokens.weak() }),
        2.0 * ROW,
    );
    line.line_counts(change.added, change.removed);
    let notes = [
        (change.change == Change::Added).then_some(("New", tokens.success())),
        (change.change == Change::Deleted).then_some(("Deleted", tokens.danger())),
        change.doubtful.then_some(("May be somebody else’s", tokens.attention())),
        change.generated.then_some(("Generated", tokens.weak())),
        file.left_out.map(|reason| (reason, tokens.weak())),
    ];
    for (note, color) in notes.into_iter().flatten() {
        if line.width_of(note, &tokens.key()) + PADDING < line.rect.width() {
            line.badge(note, color);
        }
    }
    click
}

fn body(
    ui: &Ui,
    tokens: Tokens,
    viewer: &Viewer,
    (index, cell, can_comment): (usize, f32, bool),
    rect: Rect,
) -> Option<Click> {
    let row = &viewer.rows[index];
    let file = &*viewer.files[row.file].diff;
    let query = viewer.query.as_deref().unwrap_or_default().to_ascii_lowercase();
    let code = CodePainter { ui, tokens, cell, contents: &viewer.contents, query: &query };
    let halves = <[Rect; 2]>::from(rect.split_left_right_at_fraction(0.5));
    let mut gap = None;
    match row.kind {
        RowKind::Line(line) if let Kind::Gap(hidden) = file.lines[line].kind => {
            let lines = hidden.map_or("More lines".into(), |hidden| count(hidden as usize, "line", "lines"));
            let side = if line == 0 {
                " above"
            } else if line + 1 == file.lines.len() {
                " below"
            } else {
                ""
            };
            let text = gap.insert(format!("{lines}{side}"));
            ui.painter().rect_filled(rect, 0, tokens.wash(tokens.accent()));
            let mut content = Line::new(ui, rect.shrink2(vec2(PADDING, 0.0)), tokens);
            content.icon(Icon::UnfoldVertical, tokens.weak()).text(text, tokens.detail()).space(GAP);
            match viewer.contents.get(&file.change.new_blob) {
                Some(Version::Failed(cause)) => content.text(cause, tokens.detail()),
                _ => content.text(&file.lines[line].text, tokens.code().color(tokens.weak())),
            };
        }
        RowKind::Line(line) => {
            code.paint(rect, file, line, &[file.lines[line].old, file.lines[line].new], viewer.shape.columns)
        }
        RowKind::Pair(sides) => {
            for (side, line) in sides.into_iter().enumerate().filter_map(|(side, line)| Some((side, line?))) {
                let number = [file.lines[line].old, file.lines[line].new][side];
                code.paint(
                    halves[side],
                    file,
                    line,
                    &[number],
                    viewer.shape.side_columns.unwrap_or_default(),
                );
            }
        }
        _ => {
            image(ui, tokens, halves[0], "Before", &file.change.old_blob, viewer);
            image(ui, tokens, halves[1], "After", &file.change.new_blob, viewer);
        }
    }
    mark_cursor(ui, tokens, viewer, index, rect);
    let response =
        labelled(ui.interact(rect, ui.scope_id().with(index), Sense::CLICK), Role::ListItem, || {
            let lines = row.lines(&viewer.files).map(|line| format!("{:?}: {:.200}", line.kind, line.text));
            gap.as_ref().map_or_else(|| Vec::from_iter(lines).join(" "), |gap| format!("Show {gap}"))
        });
    if can_comment && gap.is_none() && row.kind != RowKind::Images && ui.rect_contains_pointer(rect) {
        let place = Rect::from_min_size(rect.min + vec2(3.0, 1.0), vec2(LINE - 2.0, LINE - 2.0));
        ui.painter().rect_filled(place, RADIUS - 1, tokens.accent());
        paint_icon(ui, Icon::Plus, place.center(), tokens.on_accent());
        if clickable(ui, place, ui.scope_id().with(("add", index)), || "Comment on the line".into()).clicked()
        {
            return Some(Click::Comment);
        }
        let mut line = Line::new(ui, rect.with_max_y(rect.top() + LINE), tokens);
        let target =
            viewer.discardable_at(index).filter(|target| viewer.cursor == index && target.line.is_some());
        if target.is_some()
            && line.right().space(PADDING).add(Button::icon(Icon::Undo2, "Discard the hunk")).clicked()
        {
            return target.map(|target| Click::Request(Request::Discard(target)));
        }
    }
    match () {
        _ if gap.is_some() => response.clicked().then_some(Click::Activate),
        _ if response.double_clicked() || response.secondary_clicked() => Some(Click::Comment),
        _ if ui.input(|input| input.modifiers.shift) => response.clicked().then_some(Click::Extend),
        _ => response.clicked().then_some(Click::Select),
    }
}

fn image(ui: &Ui, tokens: Tokens, rect: Rect, side: &str, blob: &Option<String>, viewer: &Viewer) {
    let (caption, area) = rect.shrink(PADDING).split_top_bottom_at_y(rect.top() + PADDING + LINE + GAP);
    let text = match viewer.contents.get(blob) {
        _ if blob.is_none() => format!("{side}: no file"),
        Some(Version::Image(texture, [width, height])) => {
            let size = texture.resolution_vec2();
            // A small icon is enlarged, so that a change in it can be seen.
            let scale = (area.size() / size).min_elem().min((SIDEBAR_WIDTH / 2.0 / size.max_elem()).max(1.0));
            let place = Rect::from_min_size(area.min, size * scale);
            ui.painter().rect_filled(place, 0, tokens.hover());
            ui.painter().image(
                texture.id(),
                place,
                Rect::from_min_max(pos2(0.0, 0.0), pos2(1.0, 1.0)),
                Color32::WHITE,
            );
            outline(ui, place.expand(1.0), 0, tokens.line());
            format!("{side}: {width} × {height}")
        }
        Some(Version::Failed(cause)) => format!("{side}: {cause}"),
        _ => format!("{side}: loading…"),
    };
    Line::new(ui, caption.with_max_y(caption.top() + ICON + GAP), tokens).label(&text, tokens.detail());
}
