// Push-to-talk: hold the button and let go, or press it once to start and once more to send.

import { dialog } from '../../dialog.js'
import { h } from '../../dom.js'
import { icon } from '../../icons.js'
import { patch } from '../../patch.js'
import { toast } from '../../toast.js'

const HOLD_MS = 500
const ENDINGS = { 'audio/webm': 'webm', 'audio/ogg': 'ogg', 'audio/mp4': 'm4a' }

/** While the microphone is asked for or on: {recorder, since}. */
let recording = null

addEventListener('hashchange', () => finish({ keep: false }))

export function microphone(hears, onrecorded) {
  const redraw = () => {
    const live = document.querySelector('.chat-voice')
    if (live) patch(live, microphone(hears, onrecorded))
  }
  function press() {
    if (!hears) explain()
    else if (recording) finish({ keep: true })
    else record(onrecorded, redraw)
  }
  const label = recording ? 'Send the voice note' : 'Record a voice note'
  const cancel = { type: 'button', 'data-harmless': true, onclick: () => finish({ keep: false }) }
  return h('span.chat-voice',
    h('button.quiet.icon-only', {
      type: 'button', 'data-harmless': true, 'aria-label': label, title: label,
      class: recording && 'chat-recording',
      onpointerdown: event => {
        event.currentTarget.setPointerCapture(event.pointerId)
        if (hears && event.button === 0) press()
      },
      onpointerup: () => Date.now() - recording?.since > HOLD_MS && finish({ keep: true }),
      onclick: event => (event.detail === 0 || !hears) && press(),
      oncontextmenu: event => event.preventDefault(),
    }, icon('microphone')),
    recording?.since && [
      h('span.bad', { role: 'status' }, 'Listening…'),
      h('button.quiet.small', cancel, 'Discard'),
    ])
}

async function record(onrecorded, redraw) {
  const mine = (recording = { redraw })
  let sound
  try {
    sound = await navigator.mediaDevices.getUserMedia({ audio: true })
  } catch {
    recording = null
    return toast('The microphone is not available. Allow it for this page in your browser.', 'bad')
  }
  const release = () => sound.getTracks().forEach(track => track.stop())
  if (recording !== mine) return release()
  const recorder = new MediaRecorder(sound)
  recorder.ondataavailable = ({ data }) => {
    release()
    const [type] = data.type.split(';')
    const name = `voice-note.${ENDINGS[type] ?? 'webm'}`
    if (mine.keep && data.size) onrecorded(new File([data], name, { type }))
  }
  recorder.start()
  Object.assign(mine, { recorder, since: Date.now() })
  redraw()
}

function finish({ keep }) {
  if (!recording) return
  const ended = Object.assign(recording, { keep: keep && Date.now() - recording.since > HOLD_MS })
  recording = null
  ended.recorder?.stop()
  ended.redraw()
}

function explain() {
  dialog('Voice needs a transcription service', () => h('div.dialog-text',
    h('p', 'The box has no speech model of its own. On its computer, name a service that follows ',
      'OpenAI’s audio API, such as whisper.cpp’s server.'),
    h('pre', 'agentbox config set voice.transcription_endpoint URL')))
}
