"""The box over HTTP: operations as routes, their OpenAPI document, and the system routes."""
