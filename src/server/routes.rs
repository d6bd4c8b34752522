//! The endpoints.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use futures_util::{StreamExt, stream};
use serde_json::{Value, json};

use super::answer::Answer;
use super::body::Budget;
use super::error::{ApiError, Result};
use super::fields::Fields;
use super::guard::guard;
use super::models;
use super::options::Options;
use super::reply::{Delta, Reply};
use super::request::{self, Endpoint};
use crate::app::GuestHandle;

struct Api {
    guests: GuestHandle,
    options: Arc<Options>,
    budget: Budget,
}

type Shared = State<Arc<Api>>;

pub fn router(guests: GuestHandle, options: Options) -> Router {
    let options = Arc::new(options);
    let endpoints = Router::new()
        .route("/models", get(list_models))
        .route("/models/{*name}", get(show_model))
        .route("/chat/completions", post(|api, body| complete(Endpoint::Chat, api, body)))
        .route("/completions", post(|api, body| complete(Endpoint::Text, api, body)))
        .route("/health", get(health))
        .route("/props", get(properties));
    Router::new()
        .nest("/v1", endpoints.clone())
        .merge(endpoints)
        .fallback(async || unknown(StatusCode::NOT_FOUND))
        .method_not_allowed_fallback(async || unknown(StatusCode::METHOD_NOT_ALLOWED))
        .layer(from_fn_with_state(options.clone(), guard))
        .with_state(Arc::new(Api { guests, options, budget: Budget::new() }))
}

fn unknown(status: StatusCode) -> ApiError {
    let message = "there is no such endpoint; use GET /v1/models, POST /v1/chat/completions or \
                   POST /v1/completions";
    ApiError::new(status, "unknown_url", message)
}

async fn list_models(State(api): Shared) -> Result<Json<Value>> {
    let entry = models::entry(&api.guests.model().await?, &api.options);
    Ok(Json(json!({"object": "list", "data": [entry]})))
}

async fn show_model(State(api): Shared, Path(name): Path<String>) -> Result<Json<Value>> {
    let model = api.guests.model().await?;
    models::check_name(&name, &model, &api.options)?;
    Ok(Json(models::entry(&model, &api.options)))
}

async fn health(State(api): Shared) -> Result<Json<Value>> {
    api.guests.model().await?;
    Ok(Json(json!({"status": "ok"})))
}

async fn properties(State(api): Shared) -> Result<Json<Value>> {
    Ok(Json(models::properties(&api.guests.model().await?)))
}

async fn complete(endpoint: Endpoint, State(api): Shared, body: Body) -> Result<Response> {
    let (fields, share) = api.budget.read(body).await?;
    let model = api.guests.model().await?;
    let (turn, shape) = request::read(endpoint, Fields::new(fields), &model, &api.options)?;
    // The status waits until the engine has taken the prompt, since it may refuse it.
    let mut reply = Reply::start(&api.guests, &model, turn, shape).await?;
    let mut answer = Answer::new(shape, &model, models::id(&model.spec, &api.options));
    if !shape.streams {
        let mut whole = Delta::default();
        while let Some(delta) = reply.next().await {
            whole.append(delta?);
        }
        return Ok(Json(answer.whole(&whole)).into_response());
    }
    let deltas = stream::unfold((reply, share), |(mut reply, share)| async move {
        Some((reply.next().await?, (reply, share)))
    });
    let chunks = stream::iter(answer.opening()).chain(deltas.flat_map(move |delta| {
        stream::iter(delta.map_or_else(|error| vec![error.to_json()], |it| answer.chunks(&it)))
    }));
    let lines = chunks.map(|chunk| chunk.to_string()).chain(stream::iter(["[DONE]".to_owned()]));
    let events = lines.map(|line| Ok::<_, Infallible>(Event::default().data(line)));
    Ok(Sse::new(events).keep_alive(KeepAlive::default()).into_response())
}
