// Managers may use the wiki's admin pages, from this machine.
permit (principal in Role::"managers", action, resource)
when { context.address.isLoopback() };
