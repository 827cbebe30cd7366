//! Passing a WebSocket's messages on whole, so that a secret cannot hide across two frames.

use futures::{StreamExt as _, TryStreamExt as _};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::{Role, WebSocketConfig};

use crate::model::{Secrets, limits};

fn screened(message: Message, secrets: &Secrets) -> Message {
    let blanked = |bytes: &[u8]| {
        let mut bytes = bytes.to_vec();
        secrets.blank(&mut bytes);
        bytes
    };
    let blanked_text = |text: &str| String::from_utf8_lossy(&blanked(text.as_bytes())).into_owned().into();
    match message {
        message if secrets.longest() == 0 => message,
        Message::Text(text) => Message::Text(blanked_text(&text)),
        Message::Binary(bytes) => Message::Binary(blanked(&bytes).into()),
        Message::Ping(bytes) => Message::Ping(blanked(&bytes).into()),
        Message::Pong(bytes) => Message::Pong(blanked(&bytes).into()),
        Message::Close(Some(mut close)) => {
            close.reason = blanked_text(&close.reason);
            Message::Close(Some(close))
        }
        empty @ (Message::Close(None) | Message::Frame(_)) => empty,
    }
}

/// Returns when either side has closed. Each side's pings are answered here.
pub(super) async fn relay(
    process: impl AsyncRead + AsyncWrite + Unpin,
    server: impl AsyncRead + AsyncWrite + Unpin,
    secrets: &Secrets,
) {
    let most = Some(limits::WEBSOCKET_MESSAGE_BYTES);
    let config = Some(WebSocketConfig::default().max_message_size(most).max_frame_size(most));
    let (to_process, from_process) = WebSocketStream::from_raw_socket(process, Role::Server, config).await.split();
    let (to_server, from_server) = WebSocketStream::from_raw_socket(server, Role::Client, config).await.split();
    let is_passed = |message: &Message| std::future::ready(!message.is_pong());
    tokio::select! {
        _ = from_process.try_filter(is_passed).forward(to_server) => {}
        _ = from_server.try_filter(is_passed).map_ok(|message| screened(message, secrets)).forward(to_process) => {}
    }
}
