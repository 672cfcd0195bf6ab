"""What lets an agent speak first: schedules, reminders, webhooks and changes in the pod."""
