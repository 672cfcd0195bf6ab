// Once the login is settled or gone, this same address leads on to the app, or says why not.
async function isWaiting() {
  try {
    const answer = await fetch(`${location.pathname}/status`)
    return answer.ok ? (await answer.json()) === 'waiting' : answer.status !== 404
  } catch {
    return true // The connection is cut, and may come back.
  }
}

async function watch() {
  if (await isWaiting()) setTimeout(watch, 700)
  else location.reload()
}

watch()
