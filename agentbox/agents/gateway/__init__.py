"""The provider gateway: coding agents reach their models through the box, which has the key."""
