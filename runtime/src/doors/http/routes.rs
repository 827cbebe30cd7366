//! Which route does what.

use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use axum::routing::{any, get, post};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Method, header};
use tower_service::Service;

use super::authenticate::AnyAuthenticator;
use super::guard::Guard;
use super::state::{RouteState, guard};
use super::{Authenticator, console, operations, pages, pair, plain, reply, tasks};
use crate::doors::mcp::Streamable;
use crate::host::Host;
use crate::identity::oauth::ResourceServer;
use crate::model::{Code, Door, Failure, text};

/// Where and how Toolcell's routes appear in an application's router.
#[derive(Clone)]
#[must_use]
pub struct Mount {
    path: String,
    discovery_path: Option<String>,
    stateless: Option<bool>,
    discovery_auth: Option<bool>,
    plain_routes: bool,
    /// Only the binary has them, since an application may have its own at these paths.
    operations: bool,
    authenticator: Option<Arc<dyn AnyAuthenticator>>,
}

impl Default for Mount {
    fn default() -> Self {
        Self {
            path: "/mcp".into(),
            discovery_path: None,
            stateless: None,
            discovery_auth: None,
            plain_routes: false,
            operations: false,
            authenticator: None,
        }
    }
}

fn route_path(path: &str) -> String {
    format!("/{}", path.trim_matches('/'))
}

impl Mount {
    /// MCP at `/mcp`, with the settings of `toolcell.toml` and Toolcell's own tokens.
    pub fn new() -> Self {
        Self::default()
    }

    /// The MCP endpoint. Each capability is also served alone under `<path>/sites/<name>`, and the
    /// three-tool facade at `<path>/facade`.
    pub fn path(mut self, path: &str) -> Self {
        self.path = route_path(path);
        self
    }

    /// The manifest's route. The default is `<path>/discovery`.
    pub fn discovery_path(mut self, path: &str) -> Self {
        self.discovery_path = Some(route_path(path));
        self
    }

    /// Whether handshake-era clients are served without sessions.
    pub fn stateless(mut self, stateless: bool) -> Self {
        self.stateless = Some(stateless);
        self
    }

    /// Whether the manifest is kept from anonymous callers.
    pub fn discovery_auth(mut self, required: bool) -> Self {
        self.discovery_auth = Some(required);
        self
    }

    /// Whether to add `/tool`, `/tools`, `/tasks`, `/approvals` and `/health`. By default they are left out.
    pub fn plain_routes(mut self, served: bool) -> Self {
        self.plain_routes = served;
        self
    }

    /// Identifies callers with the application's own code, in place of Toolcell's tokens.
    pub fn authenticator(mut self, authenticator: impl Authenticator) -> Self {
        self.authenticator = Some(Arc::new(authenticator));
        self
    }
}

pub(crate) fn router<S: Clone + Send + Sync + 'static>(host: Arc<Host>, mount: Mount) -> Router<S> {
    router_and_state(host, mount).0
}

fn router_and_state<S: Clone + Send + Sync + 'static>(host: Arc<Host>, mount: Mount) -> (Router<S>, Arc<RouteState>) {
    let settings = host.settings.clone();
    let base = mount.path.trim_end_matches('/');
    let serve = |state: Arc<RouteState>, endpoint, request| async move { mcp(&state, endpoint, request).await };
    let mut routes = Router::new()
        .route(&mount.path, any(move |State(state), request| serve(state, Endpoint::All, request)))
        .route(&format!("{base}/facade"), any(move |State(state), request| serve(state, Endpoint::Facade, request)))
        .route(
            &format!("{base}/sites/{{site}}"),
            any(move |State(state), Path(site), request| serve(state, Endpoint::Site(site), request)),
        )
        .route(&mount.discovery_path.unwrap_or_else(|| format!("{base}/discovery")), get(plain::discovery));
    if !base.is_empty() {
        routes =
            routes.route(&format!("{base}/"), any(move |State(state), request| serve(state, Endpoint::All, request)));
    }
    if mount.plain_routes {
        routes = routes
            .route("/tool", post(plain::call))
            .route("/tools", get(plain::tools))
            .route("/tasks", get(tasks::list))
            .route("/tasks/{id}", get(tasks::read).delete(tasks::cancel))
            .route("/approvals/{id}", get(plain::approval))
            .route("/health", get(plain::health));
    }
    if mount.operations {
        routes = routes.route("/ready", get(operations::ready)).route("/metrics", get(operations::metrics));
    }
    let resource =
        settings.http.public_url().and_then(|url| format!("{}{base}", url.as_str().trim_end_matches('/')).parse().ok());
    let oauth = settings.oauth.clone().zip(resource).filter(|_| mount.authenticator.is_none());
    let oauth = oauth.map(|(oauth, resource)| Arc::new(ResourceServer::new(oauth, resource, base)));
    if let Some(oauth) = oauth.clone() {
        let answer = get(async move |uri: http::Uri| reply::json(http::StatusCode::OK, &oauth.metadata(uri.path())));
        routes = routes
            .route(&format!("{}/{{*resource}}", ResourceServer::METADATA), answer.clone())
            .route(ResourceServer::METADATA, answer);
    }
    let state = Arc::new(RouteState {
        guard: Guard::new(&settings),
        discovery_auth: mount.discovery_auth.unwrap_or(settings.http.discovery_auth),
        mcp: Streamable::new(host.clone(), mount.stateless.unwrap_or(settings.mcp.stateless)),
        oauth,
        mcp_path: mount.path,
        authenticator: mount.authenticator,
        host,
    });
    let guarded = async |State(state): State<Arc<RouteState>>, request: Request, next: Next| {
        guard(&state, request, |request| next.run(request)).await
    };
    (routes.layer(axum::middleware::from_fn_with_state(state.clone(), guarded)).with_state(state.clone()), state)
}

/// What a listener serves.
#[derive(Clone)]
pub(crate) struct Routes {
    pub(super) router: Router,
    /// Nearly every request is a POST to the MCP endpoint, which this answers without the router's layers.
    mcp: Option<Arc<RouteState>>,
}

impl From<Router> for Routes {
    fn from(router: Router) -> Self {
        Self { router, mcp: None }
    }
}

impl Routes {
    pub(super) fn answer(&self, request: Request) -> BoxFuture<'static, Result<Response, Infallible>> {
        let is_mcp =
            |state: &&Arc<RouteState>| request.method() == Method::POST && request.uri().path() == state.mcp_path;
        let Some(state) = self.mcp.as_ref().filter(is_mcp).cloned() else {
            return Box::pin(self.router.clone().call(request));
        };
        Box::pin(async move {
            let route = |request| mcp(&state, Endpoint::All, request).map(IntoResponse::into_response);
            Ok(guard(&state, request, route).await)
        })
    }
}

/// Every route of `serve --http`.
pub(crate) fn all_routes(host: &Arc<Host>) -> Routes {
    let for_people = [console::router, pair::router, pages::router].into_iter().map(|routes| routes(host.clone()));
    let mount = Mount { operations: true, ..Mount::new().plain_routes(true) };
    let (for_agents, state) = router_and_state(host.clone(), mount);
    Routes { router: for_people.fold(for_agents, Router::merge), mcp: Some(state) }
}

enum Endpoint {
    All,
    Site(String),
    Facade,
}

async fn mcp(state: &RouteState, endpoint: Endpoint, request: Request) -> Result<Response, Failure> {
    let (parts, body) = request.into_parts();
    let (mut view, caller) = state.enter(&parts, Door::McpHttp).await?;
    match endpoint {
        Endpoint::All => {}
        Endpoint::Site(site) => view.site = Some(site.into()),
        Endpoint::Facade => view.facade = true,
    }
    if let (Some(site), Some(snapshot)) = (&view.site, state.host.catalog.snapshots.loaded())
        && caller.page.as_ref().is_none_or(|page| *page.capability != **site)
        && !snapshot
            .tools
            .values()
            .chain(snapshot.resources_and_prompts.values())
            .any(|served| view.shows(served, &caller))
    {
        return Err(Failure::new(
            Code::NotFound,
            format!("no capability {:?} is offered to this caller.", text::cut(site, 80)),
        ));
    }
    let streams = |accept: &http::HeaderValue| accept.to_str().is_ok_and(|accept| accept.contains("text/event-stream"));
    if parts.method == Method::GET && !parts.headers.get_all(header::ACCEPT).iter().any(streams) {
        return plain::tools_for(state, &view, &caller).await;
    }
    let answering = pin!(async {
        let (body, _room) = state.body(body, &view, &caller).await?;
        Ok(state.mcp.handle(&view, &caller, parts, body).await)
    });
    state.answer(&view, &caller, answering).await
}
