"""Where live readings come from: files, MQTT topics and SQL queries."""
