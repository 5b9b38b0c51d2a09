//! Text arguments that are read from stdin.

use std::io::Read;

use anyhow::Result;

/// This is well above the limits on individual texts, so that their more specific errors are reported first.
const MAX_STDIN_BYTES: u64 = 4 << 20;

/// Returns `text`, or reads stdin if it is `-`.
pub fn text_argument(text: String) -> Result<String> {
    if text != "-" {
        return Ok(text);
    }
    let mut bytes = Vec::new();
    std::io::stdin().take(MAX_STDIN_BYTES + 1).read_to_end(&mut bytes)?;
    anyhow::ensure!(
        bytes.len() as u64 <= MAX_STDIN_BYTES,
        "the text on stdin is over the limit of {MAX_STDIN_BYTES} bytes"
    );
    let text = String::from_utf8(bytes).map_err(|_| anyhow::anyhow!("the text on stdin is not UTF-8"))?;
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end_matches('\n').into())
}
