//! The HTTP API, as `docs/api.md` describes it. The comments on the routes are its OpenAPI text.

mod cluster;
mod events;
mod files;
mod gate;
mod jobs;
mod monitoring;
mod net;
mod overview;
mod pools;
mod tokens;
mod tunnels;
mod waiting;

use std::sync::LazyLock;

use axum::extract::{DefaultBodyLimit, Request, State as Shared};
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::{Json, Router};
use dunlin_api::ApiError;
use dunlin_api::protocol::TUNNEL_PATH;
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, OpenApi, Ref, ResponseBuilder};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use self::gate::Gate;
pub(crate) use self::monitoring::open_to_all;
pub(crate) use self::tunnels::switch;
use crate::engine::Engine;
use crate::posts::Post;
use crate::rejection::{self, Rejection};
use crate::state::Fault;
use crate::workers::links;

type Reply<T> = Result<Json<T>, Rejection>;

/// Names each route once, for both the router and the description. A server that starts on demand
/// has no time to build the description too.
macro_rules! route_table {
    ($router:ident, $described:ident: $($method:ident $path:literal $($handler:ident)::+,)*) => {
        fn $router() -> Router<Engine> {
            Router::new()$(.route($path, axum::routing::$method($($handler)::+)))*
        }

        fn $described() -> OpenApiRouter<Engine> {
            OpenApiRouter::new()$(.routes({
                let described = routes!($($handler)::+);
                debug_assert!(described.1.paths[$path].$method.is_some());
                described
            }))*
        }
    };
}

route_table! { at_keeper, describe_at_keeper:
    post "/v1/jobs" jobs::submit,
    get "/v1/jobs/{job}" jobs::show,
    get "/v1/jobs/{job}/why" jobs::why,
    post "/v1/jobs/{job}/cancel" jobs::cancel,
    post "/v1/jobs/{job}/interrupt" jobs::interrupt,
    post "/v1/jobs/{job}/retry" jobs::retry,
    post "/v1/jobs/{job}/suspend" jobs::suspend,
    post "/v1/jobs/{job}/resume" jobs::resume,
    put "/v1/jobs/{job}/time-limit" jobs::extend,
    get "/v1/me" overview::me,
    get "/v1/openapi.json" openapi,
}

route_table! { at_server, describe_at_server:
    get "/v1/jobs" jobs::list,
    get "/v1/tasks" jobs::tasks,
    get "/v1/jobs/{job}/attempts" jobs::attempts,
    get "/v1/jobs/{job}/output" files::output,
    post "/v1/jobs/{job}/tunnel" tunnels::open,
    post "/v1/quote" jobs::quote,
    get "/v1/credits" jobs::credits,
    get "/v1/events" events::events,
    get "/v1/status" cluster::status,
    get "/v1/queue" overview::queue,
    get "/v1/users" overview::users,
    get "/v1/timeline" overview::timeline,
    get "/v1/settings" cluster::settings,
    get "/v1/report" cluster::report,
    get "/v1/net" net::network,
    put "/v1/net/declaration" net::declare,
    get "/v1/pools" pools::pools,
    post "/v1/pools" pools::add,
    post "/v1/pools/remove" pools::remove,
    post "/v1/stop" cluster::stop,
    post "/v1/restart" cluster::restart,
    post "/v1/drain" cluster::drain,
    post "/v1/tokens" tokens::create_token,
    get "/v1/tokens" tokens::tokens,
    post "/v1/tokens/revoke" tokens::revoke_token,
    get "/v1/backup" files::backup,
}

pub(crate) fn app(post: Post, gate: Gate) -> Router {
    let engine = gate.engine.clone();
    let at_server = match post {
        Post::Server => at_server(),
        Post::Dispatcher => {
            at_server().route_layer(middleware::from_fn_with_state(engine.clone(), refer))
        }
    };
    let gate = std::sync::Arc::new(gate);
    let workers = links::router(engine.clone(), gate.peer_token.clone())
        .route(
            &format!("{TUNNEL_PATH}{{id}}"),
            axum::routing::post(tunnels::answer).with_state(engine.clone()),
        )
        .layer(middleware::from_fn_with_state(gate.clone(), gate::admit_worker));
    let metrics = axum::routing::get(monitoring::metrics)
        .layer(middleware::from_fn_with_state(gate.clone(), gate::admit_monitor));
    let monitors = monitoring::probes().route("/metrics", metrics).with_state(engine.clone());
    let people = (at_keeper().merge(at_server).fallback(rejection::no_such_route))
        .layer(middleware::from_fn_with_state(gate, gate::admit_person))
        .layer(DefaultBodyLimit::disable())
        .layer(middleware::map_response(rejection::errors_as_json))
        .with_state(engine);
    workers.merge(monitors).merge(people)
}

async fn refer(Shared(engine): Shared<Engine>, _: Request, _: Next) -> Result<Response, Rejection> {
    Ok(engine.peek(|state| Err(Fault::from(state.ask_the_server()))).await?)
}

#[derive(utoipa::OpenApi)]
#[openapi(
    info(
        title = "Dunlin",
        description = "A batch scheduler. Durations are seconds, and sizes bytes."
    ),
    components(schemas(ApiError, dunlin_api::Part, dunlin_api::Stream))
)]
struct Frame;

/// This description.
#[utoipa::path(get, path = "/v1/openapi.json", responses((status = OK, description = "Success", body = Object)))]
async fn openapi() -> Json<&'static OpenApi> {
    static DESCRIPTION: LazyLock<OpenApi> = LazyLock::new(describe);
    Json(&DESCRIPTION)
}

fn describe() -> OpenApi {
    let frame = OpenApiRouter::with_openapi(<Frame as utoipa::OpenApi>::openapi());
    let mut api = frame.merge(describe_at_keeper()).merge(describe_at_server()).into_openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    api.components.get_or_insert_default().add_security_scheme("token", bearer);
    api.security = Some(vec![SecurityRequirement::new("token", [""; 0])]);
    let refusal = ResponseBuilder::new()
        .description("Anything but success")
        .content("application/json", Content::new(Some(Ref::from_schema_name("ApiError"))))
        .build();
    for path in api.paths.paths.values_mut() {
        for operation in [&mut path.get, &mut path.post, &mut path.put].into_iter().flatten() {
            operation.responses.responses.insert("default".into(), refusal.clone().into());
        }
    }
    api
}
