"""Every setting, declared and validated once. `service.Settings` holds them all, and `loading` reads them."""
