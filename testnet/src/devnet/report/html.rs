//! Text and numbers for the report's page.

/// Text that stays text, in an element or in a quoted attribute.
pub(super) fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}

/// A table whose cells are HTML already. The first column names its row.
pub(super) fn table(headings: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let headings: String =
        headings.iter().map(|text| format!("<th scope=\"col\">{text}</th>")).collect();
    let mut body = String::new();
    for row in rows {
        let Some((name, cells)) = row.split_first() else { continue };
        let cells: String = cells.iter().map(|cell| format!("<td>{cell}</td>")).collect();
        body += &format!("<tr><th scope=\"row\">{name}</th>{cells}</tr>\n");
    }
    format!(
        "<div class=\"scrolls\" tabindex=\"0\"><table><thead><tr>{headings}</tr></thead>\n\
         <tbody>{body}</tbody></table></div>"
    )
}

/// A number for an axis, such as `0.5`, `250`, `20k` or `1.5M`.
pub(super) fn short_number(value: f64) -> String {
    let (scaled, suffix) = match value {
        1e9.. => (value / 1e9, "G"),
        1e6.. => (value / 1e6, "M"),
        1e4.. => (value / 1e3, "k"),
        _ => (value, ""),
    };
    format!("{}{suffix}", (scaled * 1000.0).round() / 1000.0)
}

pub(super) fn percent(share: f64) -> String {
    format!("{:.1}%", share * 100.0)
}

/// A figure that may be missing.
pub(super) fn or_dash<T>(figure: Option<T>, show: impl FnOnce(T) -> String) -> String {
    figure.map_or("–".into(), show)
}
