// Calls to the server.
const PATIENCE_MS = 15_000;

/** The server answered, and said no. Any other error means that it wasn't reached. */
export class Refusal extends Error {
  constructor(message, field) {
    super(message);
    this.field = field;
  }
}

export async function call(method, path, body, { signal, patience = PATIENCE_MS } = {}) {
  const json = body !== undefined && !(body instanceof ArrayBuffer);
  // An address with a password in it can't be the base of a request.
  const response = await fetch(`${location.origin}/api/${path}`, {
    method,
    body: json ? JSON.stringify(body) : body,
    headers: json ? { "Content-Type": "application/json" } : {},
    signal: AbortSignal.any([AbortSignal.timeout(patience), ...(signal ? [signal] : [])]),
  });
  if (response.ok) return response.json();
  // A proxy says this while the server is away.
  if (response.status > 500) throw new Error(response.statusText);
  const text = await response.text();
  if (response.headers.get("Content-Type") !== "application/json") throw new Refusal(text);
  const { detail, field } = JSON.parse(text);
  throw new Refusal(detail, field);
}

export const describe = (error) => (error instanceof Refusal ? error.message : "The server didn't answer.");
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
export const newId = () =>
  Array.from(crypto.getRandomValues(new Uint8Array(16)), (byte) => byte.toString(16).padStart(2, "0")).join("");
