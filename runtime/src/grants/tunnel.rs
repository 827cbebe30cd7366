//! One request through a proxy's tunnel to an address that has been checked. reqwest would give the proxy the name.

use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context as _, Result, ensure};
use http::{HeaderValue, header};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Intercept;
use hyper_util::rt::TokioIo;
use reqwest::{Body, Request, Response};
use rustls::ClientConfig;
use rustls_platform_verifier::ConfigVerifierExt as _;
use tokio::sync::OnceCell;
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;
use tower_service::Service as _;
use url::Position;

use crate::model::limits;

#[derive(Default)]
pub(super) struct Tunnels(OnceCell<Arc<ClientConfig>>);

impl Tunnels {
    async fn tls(&self) -> Result<TlsConnector> {
        crate::platform::choose_tls_provider();
        let reading =
            async || anyhow::Ok(tokio::task::spawn_blocking(ClientConfig::with_platform_verifier).await??.into());
        Ok(self.0.get_or_try_init(reading).await?.clone().into())
    }

    pub(super) async fn send(&self, proxy: &Intercept, address: SocketAddr, request: Request) -> Result<Response> {
        ensure!(
            proxy.uri().scheme_str() == Some("http"),
            "tunnel error: such a grant takes a proxy at an http:// address"
        );
        let url = request.url().clone();
        let connecting = async {
            let tunnel = Tunnel::new(proxy.uri().clone(), HttpConnector::new());
            let mut tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
            let stream = tunnel.call(format!("http://{address}").parse()?).await?.into_inner();
            let name = url.host_str().unwrap_or_default().to_owned();
            anyhow::Ok(match url.scheme() {
                "https" => Either::Left(self.tls().await?.connect(name.try_into()?, stream).await?),
                _ => Either::Right(stream),
            })
        };
        let stream =
            tokio::time::timeout(limits::CONNECT_TIME, connecting).await.context("the proxy does not answer")??;
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        // It ends with the response, or when that is given up.
        tokio::spawn(connection.with_upgrades());

        let mut request = http::Request::<Body>::try_from(request).map_err(reqwest::Error::without_url)?;
        *request.uri_mut() = url[Position::BeforePath..Position::AfterQuery].parse()?;
        request.headers_mut().insert(header::HOST, url[Position::BeforeHost..Position::AfterPort].parse()?);
        request.headers_mut().entry(header::ACCEPT).or_insert(HeaderValue::from_static("*/*"));
        Ok(sender.send_request(request).await?.map(Body::wrap).into())
    }
}
