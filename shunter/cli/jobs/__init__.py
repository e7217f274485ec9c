"""The client commands. They borrow pure modules from the apps, and import no Django."""
