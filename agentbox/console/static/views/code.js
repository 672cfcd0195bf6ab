import { get } from '../api.js'
import { h } from '../dom.js'
import { badge, code as listing, empty, muted, section, table, when, who } from '../parts.js'

export default async function code({ status, names }) {
  const { traces, lessons, skills } = await get('v1/learned')
  const output = trace => [trace.stdout_short, trace.stderr_short, trace.exception_short].filter(Boolean).join('\n')
  return [
    h('h1', 'Code'),
    h('p', muted(`Sandbox: ${status.sandbox}`)),
    section('Skills', skills.length ? skills.map(skill =>
      h('article.card', { 'data-key': skill.skill_urn }, h('h3', skill.name, ' ', muted(`version ${skill.version}`)), h('p', skill.embed_text),
        h('small', `${who(skill.owner_did, names)} · used ${skill.usage_count} times · verified `, when(skill.verified_at)),
        h('details', h('summary', 'Source'), listing(skill.body_python))))
      : empty('A skill is kept once its examples pass in a clean kernel. Agents store them with the skill_store tool.')),
    section('Lessons', lessons.length
      ? table(['Lesson', 'Agent', 'Confidence'], lessons.map(each => [each.rule, who(each.owner_did, names), each.active ? each.confidence.toFixed(1) : 'retired']))
      : empty('When a failing cell is followed by its repair, the lesson shows here.')),
    section('Latest cells', traces.length
      ? table(['When', 'Agent', 'Outcome', 'Took', 'Output'], traces.map(each =>
        [when(each.started_at), who(each.owner_did, names), badge(each.outcome), `${Math.ceil(each.duration_ms)} ms`, output(each) && h('code', output(each))]))
      : empty('No code has run yet.', 'agentbox run "print(6 * 7)"')),
  ]
}
