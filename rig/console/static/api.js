// Requests to the console's server.

export const token = new URLSearchParams(location.search).get("token") ?? "";

/** An error for the operator. `field` is the name of the form control to correct, if there is one. */
export class PageError extends Error {
  constructor(message, field = "") {
    super(message);
    this.field = field;
  }
}

export class ConnectionError extends PageError {
  constructor() {
    super("The console does not answer. Check that its window is still open, then try again.");
  }
}

export async function postRequest(path, options) {
  let response, content;
  try {
    response = await fetch(path, { method: "POST", headers: { "X-Token": token }, ...options });
    content = await response.json();
  } catch {
    throw new ConnectionError();
  }
  if (!response.ok) throw new PageError(content.error, content.field);
  return content;
}

export const callApi = (name, body = {}, signal) => postRequest(`/api/${name}`, { body: JSON.stringify(body), signal });

/** Return a function that calls `load`, then `render`, and drops a response that a later call has superseded. */
export function createLoader(load, render) {
  let latestRequest = 0;
  return async (...parameters) => {
    const request = ++latestRequest;
    const response = await load(...parameters);
    if (request === latestRequest) render(response);
  };
}
