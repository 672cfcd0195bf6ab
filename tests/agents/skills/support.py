from agentbox.api.agent_skills import AddAgentSkill, SkillFile


def skill_text(name, description, body="Do it well."):
    return f"---\nname: {name}\ndescription: {description}\n---\n\n{body}\n"


def add_skill(box, name, description, body="Do it well.", files=None, **fields):
    texts = {"SKILL.md": skill_text(name, description, body), **(files or {})}
    return box.call(AddAgentSkill([SkillFile(p, t.encode()) for p, t in texts.items()], **fields))
