# Dynamic configuration. Portcullis listens on 127.0.0.1:8080, and the application on 127.0.0.1:3000.
http:
  routers:
    wiki:
      rule: Host(`wiki.example.com`) && !PathPrefix(`/.portcullis/`)
      middlewares: [portcullis]
      service: wiki
    wiki-portcullis:
      rule: Host(`wiki.example.com`) && PathRegexp(`^/\.portcullis/(login|callback|logout|whoami)$`)
      service: portcullis
  middlewares:
    portcullis:
      forwardAuth:
        address: http://127.0.0.1:8080/.portcullis/auth?redirect
        # Each injected header: it replaces the client's, or removes it.
        authResponseHeaders: [X-User, X-Email, Cookie]
  services:
    wiki:
      loadBalancer:
        servers: [{ url: "http://127.0.0.1:3000" }]
    portcullis:
      loadBalancer:
        servers: [{ url: "http://127.0.0.1:8080" }]
