//! The supervisor's lines, spooled records and a link's frames.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::{RECORDINGS, damage, seeded, torn};
use crate::Environment;
use crate::hosts::streams::Streams;
use crate::protocol::{self, Command, Envelope, Spawn};
use crate::spool::Record;

fn echo() -> anyhow::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let (mut reader, mut writer) = theirs.into_split();
    tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
    Ok(ours)
}

/// Each on a stream of its own, through pipes that hold `room` bytes.
async fn echoed(messages: &[Vec<u8>], room: usize) -> Vec<Vec<u8>> {
    let ((near, near_out), (far, far_out), (one, other)) =
        (Streams::new(), Streams::new(), tokio::io::duplex(room));
    for (streams, outgoing, pipe) in [(near.clone(), near_out, one), (far, far_out, other)] {
        let (input, output) = tokio::io::split(pipe);
        tokio::spawn(async move { streams.run(outgoing, input, output, echo).await });
    }
    let (mut waiting, mut replies) = (Vec::new(), Vec::new());
    for message in messages {
        let (mut ours, theirs) = UnixStream::pair().unwrap();
        near.open(theirs);
        ours.write_all(message).await.unwrap();
        waiting.push((ours, vec![0u8; message.len()]));
    }
    for (mut socket, mut reply) in waiting {
        socket.read_exact(&mut reply).await.unwrap();
        replies.push(reply);
    }
    replies
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn a_command_is_one_line_and_arrives_as_it_was(text in "(?s).{0,30}", value in vec(any::<u8>(), 0..9)) {
        let environment = Environment::from(vec![(OsString::from("A"), OsString::from_vec(value))]);
        let spawn = Spawn { arguments: vec![text.clone()], prompt: Some(text.clone()), ..Spawn::default() };
        for command in [Command::Spawn(spawn), Command::Send { agent: "a".into(), text }, Command::Agents] {
            let sent = Envelope::new(command, environment.clone(), None);
            let line = protocol::line(&sent);
            assert_eq!(line.find(['\n', '\r']), Some(line.len() - 1));
            let arrived: Envelope = serde_json::from_str(&line).unwrap();
            assert_eq!((arrived.command, arrived.environment), (sent.command, sent.environment));
        }
    }

    #[test]
    fn a_record_may_gain_fields_and_is_read_whole_or_refused(
        which in any::<Index>(), cut in any::<Index>(), damage in damage(),
    ) {
        let all = Vec::from_iter(RECORDINGS.iter().flatten());
        let (record, file) = (all[which.index(all.len())], tempfile::NamedTempFile::new().unwrap());
        let read = |text: &str| {
            std::fs::write(&file, text).unwrap();
            Record::read(file.path()).ok()
        };
        let mut newer = json!(record);
        newer["from_the_future"] = json!([1]);
        assert_eq!(read(&newer.to_string()).as_ref(), Some(record));
        assert_eq!(read(torn(&newer.to_string(), &cut)), None);
        if let Some(taken) = read(&damage.done_to(newer).to_string()) {
            assert_eq!(read(&serde_json::to_string(&taken).unwrap()), Some(taken));
        }
    }

    #[test]
    fn streams_keep_their_bytes_however_frames_are_cut(
        messages in vec(vec(any::<u8>(), 1..100), 1..4), room in 1..30usize,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let replies = async { tokio::time::timeout(Duration::from_secs(5), echoed(&messages, room)).await };
        assert_eq!(runtime.block_on(replies).unwrap(), messages);
    }
}
