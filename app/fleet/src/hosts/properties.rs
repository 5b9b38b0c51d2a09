//! Property tests for a link's frames, however they are split between reads.

use std::time::Duration;

use bridgeview_test_support::seeded;
use proptest::collection::vec;
use proptest::prelude::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::streams::Streams;

fn echo() -> anyhow::Result<UnixStream> {
    let (ours, theirs) = UnixStream::pair()?;
    let (mut reader, mut writer) = theirs.into_split();
    tokio::spawn(async move { tokio::io::copy(&mut reader, &mut writer).await });
    Ok(ours)
}

/// Echoes each message on its own stream, through pipes that hold `capacity` bytes.
async fn echoed(messages: &[Vec<u8>], capacity: usize) -> Vec<Vec<u8>> {
    let ((near, near_out), (far, far_out), (one, other)) =
        (Streams::new(), Streams::new(), tokio::io::duplex(capacity));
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
    fn streams_keep_their_bytes_however_frames_are_split(
        messages in vec(vec(any::<u8>(), 1..100), 1..4), capacity in 1..30usize,
    ) {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let replies = async { tokio::time::timeout(Duration::from_secs(5), echoed(&messages, capacity)).await };
        assert_eq!(runtime.block_on(replies).unwrap(), messages);
    }
}
