// The official clients sign in at a real issuer, oidc-provider, and call a tool.

import assert from "node:assert/strict";
import http from "node:http";
import net from "node:net";
import { test } from "node:test";

import Provider from "oidc-provider";

import { CLIENT_INFO, CLIENTS } from "../support/harness.mjs";
import { assertRefused, identity, listening, newKey, probeHost, serving } from "./oauth-harness.mjs";

const KEY = newKey("RS256");
/** Never requested: the browser below stops when it is sent there. */
const CALLBACK = "http://127.0.0.1/callback";
const POLICY = `expose = ["mcp", "http"]\n[access]\nscopes = ["tools"]\n`;

/** Every issuer here has the same key, so that only its name tells one from another. */
async function startIssuer(t, signing = { alg: "RS256" }) {
  const server = http.createServer();
  const url = await listening(t, server);
  const provider = new Provider(url, {
    jwks: { keys: [{ ...KEY.privateKey.export({ format: "jwk" }), kid: KEY.kid }] },
    cookies: { keys: ["for tests"] },
    scopes: ["openid", "tools"],
    pkce: { required: () => true },
    ttl: { AccessToken: 600, Grant: 600, Interaction: 600, Session: 600, RefreshToken: 600 },
    findAccount: (_, accountId) => ({ accountId, claims: () => ({ sub: accountId }) }),
    issueRefreshToken: () => true,
    expiresWithSession: () => false,
    extraTokenClaims: () => ({ org: "acme" }),
    features: {
      devInteractions: { enabled: false },
      registration: { enabled: true },
      resourceIndicators: {
        getResourceServerInfo: (_, audience) => ({ audience, scope: "tools", accessTokenFormat: "jwt", jwt: { sign: signing } }),
      },
    },
  });
  const answer = provider.callback();
  server.on("request", async (request, response) => {
    if (!request.url.startsWith("/interaction/")) return answer(request, response);
    // Alice signs in, and agrees to what was asked.
    const { params } = await provider.interactionDetails(request, response);
    const grant = new provider.Grant({ accountId: "alice", clientId: params.client_id });
    grant.addOIDCScope(params.scope);
    grant.addResourceScope(params.resource, params.scope);
    await provider.interactionFinished(request, response, { login: { accountId: "alice" }, consent: { grantId: await grant.save() } });
  });
  return url;
}

/** `public_url` must be known before the server has a port, so it is that of a relay. */
async function startServer(t, issuer) {
  let port;
  const relay = net.createServer((socket) => {
    const onward = net.connect(port, "127.0.0.1");
    for (const end of [socket, onward]) end.on("error", () => [socket, onward].forEach((each) => each.destroy()));
    socket.pipe(onward).pipe(socket);
  });
  const origin = await listening(t, relay);
  const settings = `[http]\npublic_url = "${origin}"\n[oauth]\nissuer = "${issuer}"\nscopes = ["tools"]\ntenant_claim = "org"\n`;
  const server = await serving(t, probeHost(t, settings, POLICY));
  ({ port } = server);
  return Object.assign(server, { origin });
}

/** Follows redirects with cookies, as a browser does, and returns the callback's parameters. */
async function browse(url) {
  const cookies = new Map();
  while (!url.href.startsWith(CALLBACK)) {
    const response = await fetch(url, { redirect: "manual", headers: { cookie: [...cookies.values()].join("; ") } });
    assert.equal(response.status, 303, await response.text());
    for (const cookie of response.headers.getSetCookie()) cookies.set(cookie.split("=")[0], cookie.split(";")[0]);
    url = new URL(response.headers.get("location"), url);
  }
  assert.ok(url.searchParams.has("code"), url.href);
  return url.searchParams;
}

/** What an application gives the client: a place to keep things, and a way to open a browser. */
function application(kept, overrides) {
  return {
    redirectUrl: CALLBACK,
    clientMetadata: { redirect_uris: [CALLBACK], token_endpoint_auth_method: "none", grant_types: ["authorization_code", "refresh_token"] },
    clientInformation: () => kept.client,
    saveClientInformation: (client) => void (kept.client = client),
    tokens: () => kept.tokens,
    saveTokens: (tokens) => void (kept.tokens = tokens),
    codeVerifier: () => kept.verifier,
    saveCodeVerifier: (verifier) => void (kept.verifier = verifier),
    discoveryState: () => kept.discovery,
    saveDiscoveryState: (discovery) => void (kept.discovery = discovery),
    redirectToAuthorization: (url) => void (kept.authorization = url),
    ...overrides,
  };
}

/** Takes a client that knows only the endpoint from its first refusal to its tokens. */
async function signIn(t, kind, endpoint, overrides) {
  const kept = {};
  const transport = () => new kind.classes.Http(new URL(endpoint), { authProvider: application(kept, overrides) });
  const connect = async (through = transport()) => {
    const client = new kind.classes.Client(CLIENT_INFO, kind.options);
    t.after(() => client.close());
    await client.connect(through);
    return client;
  };
  const first = transport();
  await assert.rejects(connect(first), /Unauthorized/);
  const answer = await browse(kept.authorization);
  await first.finishAuth(answer.get("code"), answer.get("iss"));
  return { kept, connect };
}

test("with oidc-provider", async (t) => {
  const issuer = await startIssuer(t);
  const server = await startServer(t, issuer);
  const resource = `${server.origin}/mcp`;
  const whoAmI = async (kind, client) =>
    (await kind.callTool(client, { name: "probe_query", arguments: { steps: ["caller"] } })).structuredContent.value.slice(0, 3);

  for (const kind of CLIENTS) {
    await t.test(`${kind.name} is challenged, signs in with PKCE, and calls a tool`, async (t) => {
      const { kept, connect } = await signIn(t, kind, resource);
      const asked = ["code_challenge_method", "resource"].map((name) => kept.authorization.searchParams.get(name));
      assert.deepEqual([kept.authorization.origin, ...asked], [issuer, "S256", resource]);
      const client = await connect();
      assert.equal(client.getProtocolEra?.(), kind.era);
      assert.deepEqual(await whoAmI(kind, client), ["oauth:alice", "acme", ["tools"]]);

      // A refusal makes it refresh its token, and its session goes on.
      kept.tokens.access_token += "x";
      assert.deepEqual(await whoAmI(kind, client), ["oauth:alice", "acme", ["tools"]]);
    });
  }

  await t.test("a client of the facade signs in for the facade's own URL", async (t) => {
    const { kept, connect } = await signIn(t, CLIENTS.at(-1), `${resource}/facade`);
    assert.equal(kept.authorization.searchParams.get("resource"), `${resource}/facade`);
    const { tools } = await (await connect()).listTools();
    assert.deepEqual(tools.map((tool) => tool.name).sort(), ["toolcell_approval_status", "toolcell_describe", "toolcell_invoke"]);
  });

  await t.test("a token for another audience, from another issuer or with another algorithm is refused", async (t) => {
    const tokenOf = async (at, audience) => {
      const overrides = { validateResourceURL: () => new URL(audience), discoveryState: () => ({ authorizationServerUrl: at }) };
      return (await signIn(t, CLIENTS[0], resource, overrides)).kept.tokens.access_token;
    };
    assert.equal((await identity(server, await tokenOf(issuer, resource)))[0], "oauth:alice");
    await assertRefused(server, await tokenOf(issuer, "https://other.example.test/mcp"), /another audience/);
    await assertRefused(server, await tokenOf(await startIssuer(t), resource), /another issuer/);
    await assertRefused(server, await tokenOf(await startIssuer(t, { alg: "RS512" }), resource), /accepted algorithm/);
  });
});
