"""Snapshot + Profile + Rules -> Plan."""
