<?xml version="1.0" encoding="UTF-8"?>
<!-- Passes /monitor/ on to the Clawline monitor, for users with the role clawline-monitor. -->
<web-app xmlns="https://jakarta.ee/xml/ns/jakartaee" version="5.0" metadata-complete="true">
  <display-name>Clawline monitor</display-name>

  <context-param>
    <param-name>upstream</param-name>
    <param-value>http://127.0.0.1:4319</param-value>
  </context-param>
  <!-- A live viewer holds one of the connector's 200 threads. Viewers past this many poll. -->
  <context-param>
    <param-name>liveViewers</param-name>
    <param-value>100</param-value>
  </context-param>

  <servlet>
    <servlet-name>proxy</servlet-name>
    <jsp-file>/WEB-INF/proxy.jsp</jsp-file>
    <load-on-startup>1</load-on-startup>
  </servlet>
  <servlet-mapping>
    <servlet-name>proxy</servlet-name>
    <url-pattern>/*</url-pattern>
  </servlet-mapping>

  <security-constraint>
    <web-resource-collection>
      <web-resource-name>Everything</web-resource-name>
      <url-pattern>/*</url-pattern>
    </web-resource-collection>
    <auth-constraint>
      <role-name>clawline-monitor</role-name>
    </auth-constraint>
    <user-data-constraint>
      <transport-guarantee>CONFIDENTIAL</transport-guarantee>
    </user-data-constraint>
  </security-constraint>
  <login-config>
    <auth-method>BASIC</auth-method>
    <realm-name>Clawline monitor</realm-name>
  </login-config>
  <security-role>
    <role-name>clawline-monitor</role-name>
  </security-role>
</web-app>
