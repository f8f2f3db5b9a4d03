use std::fmt::{Debug, Display};

/// A piece of input as a message quotes it: enough to recognise it by.
pub fn excerpt(input: impl Display) -> String {
    abridge(input, 100)
}

/// A library's message, which may quote any amount of input. Its end often has the fix.
pub fn brief(message: impl Display) -> String {
    abridge(message, 400)
}

/// An error's text as it may be shown to anyone. A URL keeps only its origin, since a secret may be in the rest.
pub fn error_text(error: impl Display) -> String {
    let is_end = |it: char| it.is_whitespace() || it == '"';
    let without_secrets = |word: &str| {
        let Some((scheme, url)) = word.split_once("://") else { return word.to_owned() };
        let (url, end) =
            url.split_at(url.trim_end_matches(|it| is_end(it) || ")>,:".contains(it)).len());
        let (authority, rest) = url.split_at(url.find(['/', '?', '#']).unwrap_or(url.len()));
        // Then what looks like a host and a port may be a name and the start of a password.
        let is_unsure = rest.contains('@') && authority.contains(':');
        let host = authority.rsplit('@').next().filter(|_| !is_unsure);
        format!("{scheme}://{}{end}", host.unwrap_or_default())
    };
    brief(error.to_string().split_inclusive(is_end).map(without_secrets).collect::<String>())
}

/// What `{:?}` gives, but without anyhow's backtrace, which takes far longer to print than a call may.
pub fn debug_line(error: impl Debug) -> String {
    format!("{error:#?}").lines().map(str::trim).fold(String::new(), |mut line, part| {
        if part.starts_with([')', ']', '}']) && line.ends_with(',') {
            line.pop();
        }
        let is_tight =
            line.is_empty() || line.ends_with(['(', '[']) || part.starts_with([')', ']']);
        line + if is_tight { "" } else { " " } + part
    })
}

/// Cuts out the middle, so that at most `most` bytes are left. Control characters are escaped, since
/// this ends up in logs.
fn abridge(text: impl Display, most: usize) -> String {
    let mut plain = String::new();
    for it in text.to_string().chars() {
        if it.is_control() { plain.extend(it.escape_debug()) } else { plain.push(it) }
    }
    if plain.len() > most {
        let mut start = (0..=most * 2 / 5).rev().filter(|&at| plain.is_char_boundary(at));
        let mut end = (plain.len() - most / 2..).filter(|&at| plain.is_char_boundary(at));
        plain.replace_range(start.next().unwrap_or(0)..end.next().unwrap_or(0), "…");
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_shows_no_more_of_a_url_than_its_origin() {
        for (text, shown) in [
            (
                "for url (https://a.example/bot123/x?key=k) again",
                "for url (https://a.example) again",
            ),
            (r#"url: "redis://user:pw@db:6379/0", and"#, r#"url: "redis://db:6379", and"#),
            ("http://a?next=https://b/key and http://c#key", "http://a and http://c"),
            ("(https://a/Items(1)?key=k): <http://b/c>", "(https://a): <http://b>"),
            ("redis://u:p)w@db redis://u:p/w@db http://a/b@c", "redis://db redis:// http://a"),
        ] {
            assert_eq!(error_text(text), shown);
        }
    }

    #[test]
    fn a_debug_line_is_the_plain_debug_text() {
        let error = (std::io::Error::other("a b\n"), [Some(1), None], [0; 0], 1..2);
        assert_eq!(debug_line(&error), format!("{error:?}"));
    }

    #[test]
    fn only_a_long_text_loses_its_middle() {
        assert_eq!(abridge("a\nb", 10), "a\\nb");
        assert_eq!(abridge("0123456789", 10), "0123456789");
        assert_eq!(abridge("0123456789abcdefghijk", 20), "01234567…bcdefghijk");
        assert_eq!(abridge("€".repeat(9), 20), "€€…€€€");
    }
}
