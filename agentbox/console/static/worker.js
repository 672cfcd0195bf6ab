// The service worker. Its only job is a page for when the box cannot be reached. It keeps no data,
// and no script but that page's, so an upgrade shows at once.

const KEPT = ['offline.html', 'offline.js', 'style.css', 'frame.css', 'parts.css', 'icon.svg']
const keptUrls = KEPT.map(name => new URL(name, location.href).href)

addEventListener('install', event => {
  skipWaiting()
  event.waitUntil(caches.open('offline').then(cache => cache.addAll(KEPT)))
})

addEventListener('fetch', event => {
  const { request } = event
  if (request.mode === 'navigate') event.respondWith(fetchOr(request, 'offline.html'))
  else if (keptUrls.includes(request.url)) event.respondWith(fetchOr(request, request.url))
})

/** A proxy answers with 502 to 504 while the box behind it is down. */
async function fetchOr(request, kept) {
  const response = await fetch(request).catch(() => null)
  if (response && response.status < 502) return response
  return (await caches.match(kept)) ?? response ?? Response.error()
}
