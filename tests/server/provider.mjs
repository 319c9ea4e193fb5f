// A real OpenID Connect provider: node provider.mjs MODULES PORT CALLBACK ACCOUNTS.json
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { pathToFileURL } from "node:url";

const [modules, port, callback, accounts] = process.argv.slice(2);
const { default: Provider } = await import(pathToFileURL(`${modules}/oidc-provider/lib/index.js`));

const provider = new Provider(`http://localhost:${port}`, {
  clients: [{ client_id: "slopguard", client_secret: process.env.SECRET, redirect_uris: [callback] }],
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
  cookies: { keys: ["for tests"] },
  // The built-in pages load a font from another site.
  features: { devInteractions: { enabled: false } },
  renderError: (context, error) => (context.body = JSON.stringify(error)),
  findAccount: (_, sub) => ({
    accountId: sub,
    claims: () => ({ sub, ...JSON.parse(readFileSync(accounts))[sub] }),
  }),
});
const serve = provider.callback();

createServer(async (request, response) => {
  const url = new URL(request.url, provider.issuer);
  if (!url.pathname.startsWith("/interaction/")) return serve(request, response);
  const accountId = url.searchParams.get("login");
  if (accountId === null) {
    response.setHeader("Content-Type", "text/html");
    return response.end("<form><input name=login><button>Sign in</button></form>");
  }
  if (!accountId) {
    return provider.interactionFinished(request, response, { error: "access_denied" });
  }
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}).listen(port, "127.0.0.1", () => console.log("ready"));
