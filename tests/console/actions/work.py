"""The actions of Work."""

from agentbox.api import work as api
from agentbox.api.agents import ListAgents
from tests.console.actions.steps import Action, File
from tests.work.support import hand_in, manual


def poet(box):
    is_there = any(one.name == "poet" for one in box.call(ListAgents()))
    return box.agent("poet") if is_there else manual(box, "poet")


def held(scene, name):
    poet(scene.box)
    return scene.box.call(api.PostTask(name, offer=False)).id


def assigned(scene, name):
    return scene.box.call(api.AssignTask(held(scene, name), "poet")).id


def taken(scene, name):
    return scene.box.call(api.AssignTask(held(scene, name))).id


def handed_in(scene, name, **terms):
    return hand_in(scene.box, poet(scene.box), description=name, **terms)


def exhausted(scene, name):
    return scene.box.call(api.DecideTask(handed_in(scene, name, attempts=1), "rework")).id


def to_do(scene, name):
    return scene.box.call(api.PostTask(name)).id


def blocked(scene, name):
    return scene.box.call(api.PostTask(f"After {name}", blocked_by=(to_do(scene, name),))).id


def tasks(box):
    return box.call(api.ListTasks())


def standing(status):
    return lambda box: sum(task.status == status for task in tasks(box))


def steps_with(words):
    def count(box):
        steps = (step for task in tasks(box) for step in box.call(api.GetTask(task.id)).steps)
        return sum(words in step.text for step in steps)

    return count


def posted(box):
    return len(tasks(box))


def on_its_page(given, steps, count):
    return Action("work/$id", steps, count, given, has_bystander=False)


ACTIONS = {
    "post a task": Action("work", ["New task", {"Title": "$name"}, "Post"], posted),
    "edit a task": on_its_page(
        held, ["Edit", {"Description": "Make it rhyme"}, "Save"], steps_with("rhyme")
    ),
    "assign": on_its_page(held, ["Assign", {"Worker": "poet"}, "Assign"], standing("assigned")),
    "reassign": on_its_page(assigned, ["Reassign", {"Worker": "assistant"}, "Reassign"], posted),
    "unblock": on_its_page(
        blocked,
        ["Let it start without its blockers"],
        lambda box: sum(task.ready for task in tasks(box)),
    ),
    "hand in": on_its_page(
        taken,
        ["Hand in the result", {"Files": File("$name.txt")}, "Hand in"],
        lambda box: sum(task.completed for task in tasks(box)),
    ),
    "accept": on_its_page(handed_in, ["Accept"], standing("accepted")),
    "send back": on_its_page(
        handed_in,
        ["Send back", {"What must change": "Make it rhyme"}, "Send back"],
        steps_with("rhyme"),
    ),
    "close": on_its_page(handed_in, ["Close without accepting"] * 2, standing("closed")),
    "mark as done": on_its_page(to_do, ["Mark it as done"], standing("closed")),
    "cancel": on_its_page(handed_in, ["Cancel task"] * 2, standing("cancelled")),
    "try again": on_its_page(exhausted, ["Try again"], posted),
}
