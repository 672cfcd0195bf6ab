// This browser's session, which all its tabs share.

export const session = () => JSON.parse(localStorage.getItem('session'))

export function keepSession(made) {
  localStorage.setItem('session', JSON.stringify(made))
}

export function forgetSession() {
  localStorage.removeItem('session')
  dispatchEvent(new Event('refresh'))
}

/** The headers that prove a request to be this session's. */
export async function credentials() {
  return session() ? { Authorization: `Bearer ${session().token}` } : {}
}
