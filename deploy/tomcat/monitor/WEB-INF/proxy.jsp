<%--
  A read-only reverse proxy. It is a JSP so that Tomcat compiles it, and nobody needs a JDK.
--%><%@ page session="false" trimDirectiveWhitespaces="true"
  import="java.io.*, java.net.*, java.util.List, java.util.concurrent.Semaphore" %>
<%!
  private static final List<String> PASSED_UP = List.of("Last-Event-ID", "If-None-Match");
  private static final List<String> PASSED_DOWN = List.of(
      "Content-Type", "Cache-Control", "ETag", "Retry-After", "Content-Security-Policy",
      "X-Content-Type-Options", "Referrer-Policy", "Cross-Origin-Resource-Policy",
      "X-Accel-Buffering");

  private String upstream;
  private Semaphore liveViewers;

  public void jspInit() {
    upstream = getServletContext().getInitParameter("upstream");
    liveViewers = new Semaphore(Integer.parseInt(getServletContext().getInitParameter("liveViewers")));
  }

  private void proxy(HttpServletRequest request, HttpServletResponse response) throws IOException {
    String path = request.getPathInfo();
    if (!List.of("GET", "HEAD").contains(request.getMethod())) {
      response.setHeader("Allow", "GET, HEAD");
      refuse(response, 405, "READ_ONLY", "The monitor answers only GET and HEAD.");
    } else if (path == null) {
      // The page's addresses are relative, so it needs the last slash.
      response.sendRedirect(getServletContext().getContextPath() + "/");
    } else if (!path.matches("/[A-Za-z0-9/._-]*")) {
      refuse(response, 400, "BAD_INPUT", "The path has a character that no route has.");
    } else if (!path.equals("/api/stream")) {
      forward(request, response, path);
    } else if (liveViewers.tryAcquire()) {
      try {
        forward(request, response, path);
      } finally {
        liveViewers.release();
      }
    } else {
      refuse(response, 503, "BUSY", "There are too many live viewers. Poll /api/changes.");
    }
  }

  private void forward(HttpServletRequest request, HttpServletResponse response, String path)
      throws IOException {
    String query = request.getQueryString();
    URL url = new URL(upstream + path + (query == null ? "" : "?" + query));
    HttpURLConnection monitor = (HttpURLConnection) url.openConnection(Proxy.NO_PROXY);
    monitor.setRequestMethod(request.getMethod());
    monitor.setInstanceFollowRedirects(false);
    monitor.setConnectTimeout(5_000);
    monitor.setReadTimeout(30_000);
    for (String name : PASSED_UP) {
      if (request.getHeader(name) != null) monitor.setRequestProperty(name, request.getHeader(name));
    }
    String token = System.getenv("MONITOR_TOKEN");
    if (token != null) monitor.setRequestProperty("Authorization", "Bearer " + token);
    try {
      int status = monitor.getResponseCode();
      if (status == 401) {
        refuse(response, 502, "NO_TOKEN", "Set MONITOR_TOKEN in Tomcat's environment.");
        return;
      }
      response.setStatus(status);
      for (String name : PASSED_DOWN) {
        if (monitor.getHeaderField(name) != null) response.setHeader(name, monitor.getHeaderField(name));
      }
      copy(status < 400 ? monitor.getInputStream() : monitor.getErrorStream(), response);
    } catch (IOException error) {
      // Once the answer has begun, this is a viewer that left or a monitor that stopped.
      monitor.disconnect();
      if (!response.isCommitted()) refuse(response, 502, "MONITOR_DOWN", "The monitor does not answer.");
    }
  }

  /** Each piece is sent on as it comes, for server-sent events. */
  private static void copy(InputStream from, HttpServletResponse response) throws IOException {
    if (from == null) return;
    try (from) {
      OutputStream to = response.getOutputStream();
      byte[] piece = new byte[16_384];
      for (int length; (length = from.read(piece)) != -1; ) {
        to.write(piece, 0, length);
        to.flush();
      }
    }
  }

  private static void refuse(HttpServletResponse response, int status, String code, String message)
      throws IOException {
    response.setStatus(status);
    response.setContentType("application/json");
    response.getOutputStream().print("{\"code\":\"" + code + "\",\"message\":\"" + message + "\"}");
  }
%>
<% proxy(request, response); %>
