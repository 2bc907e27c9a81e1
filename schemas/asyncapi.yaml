asyncapi: 3.0.0
info:
  title: Clawline events
  version: 0.2.0
  description: Structured CloudEvents. They are kept in the JetStream stream CLAWLINE_EVENTS, which the
    user `reader` replays by direct gets. A later release may add types and fields, so pass over those
    that you do not know.
defaultContentType: application/cloudevents+json
servers:
  local:
    host: 127.0.0.1:14222
    protocol: nats
    security:
    - type: userPassword
channels:
  workflow.submitted:
    address: clawline.events.{workflow}.workflow.submitted
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      workflow.submitted:
        name: clawline.workflow.submitted
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/workflow.submitted.schema.json
  phase.entered:
    address: clawline.events.{workflow}.phase.entered
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      phase.entered:
        name: clawline.phase.entered
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/phase.entered.schema.json
  workflow.waiting:
    address: clawline.events.{workflow}.workflow.waiting
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      workflow.waiting:
        name: clawline.workflow.waiting
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/workflow.waiting.schema.json
  workflow.held:
    address: clawline.events.{workflow}.workflow.held
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      workflow.held:
        name: clawline.workflow.held
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/workflow.held.schema.json
  workflow.resumed:
    address: clawline.events.{workflow}.workflow.resumed
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      workflow.resumed:
        name: clawline.workflow.resumed
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/workflow.resumed.schema.json
  workflow.ended:
    address: clawline.events.{workflow}.workflow.ended
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      workflow.ended:
        name: clawline.workflow.ended
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/workflow.ended.schema.json
  workflow.consulted:
    address: clawline.events.{workflow}.workflow.consulted
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      workflow.consulted:
        name: clawline.workflow.consulted
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/workflow.consulted.schema.json
  task.opened:
    address: clawline.events.{workflow}.task.opened
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      task.opened:
        name: clawline.task.opened
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/task.opened.schema.json
  task.finished:
    address: clawline.events.{workflow}.task.finished
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      task.finished:
        name: clawline.task.finished
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/task.finished.schema.json
  run.started:
    address: clawline.events.{workflow}.run.started
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      run.started:
        name: clawline.run.started
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/run.started.schema.json
  run.finished:
    address: clawline.events.{workflow}.run.finished
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      run.finished:
        name: clawline.run.finished
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/run.finished.schema.json
  repair.requested:
    address: clawline.events.{workflow}.repair.requested
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      repair.requested:
        name: clawline.repair.requested
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/repair.requested.schema.json
  result.ignored:
    address: clawline.events.{workflow}.result.ignored
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      result.ignored:
        name: clawline.result.ignored
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/result.ignored.schema.json
  harness.measured:
    address: clawline.events.{workflow}.harness.measured
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      harness.measured:
        name: clawline.harness.measured
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/harness.measured.schema.json
  gate.judged:
    address: clawline.events.{workflow}.gate.judged
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      gate.judged:
        name: clawline.gate.judged
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/gate.judged.schema.json
  criteria.judged:
    address: clawline.events.{workflow}.criteria.judged
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      criteria.judged:
        name: clawline.criteria.judged
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/criteria.judged.schema.json
  person.decided:
    address: clawline.events.{workflow}.person.decided
    parameters:
      workflow:
        description: The workflow's id.
    messages:
      person.decided:
        name: clawline.person.decided
        payload:
          schemaFormat: application/schema+json;version=draft-07
          schema:
            $ref: ./events/person.decided.schema.json
operations:
  workflow.submitted:
    action: send
    channel:
      $ref: '#/channels/workflow.submitted'
  phase.entered:
    action: send
    channel:
      $ref: '#/channels/phase.entered'
  workflow.waiting:
    action: send
    channel:
      $ref: '#/channels/workflow.waiting'
  workflow.held:
    action: send
    channel:
      $ref: '#/channels/workflow.held'
  workflow.resumed:
    action: send
    channel:
      $ref: '#/channels/workflow.resumed'
  workflow.ended:
    action: send
    channel:
      $ref: '#/channels/workflow.ended'
  workflow.consulted:
    action: send
    channel:
      $ref: '#/channels/workflow.consulted'
  task.opened:
    action: send
    channel:
      $ref: '#/channels/task.opened'
  task.finished:
    action: send
    channel:
      $ref: '#/channels/task.finished'
  run.started:
    action: send
    channel:
      $ref: '#/channels/run.started'
  run.finished:
    action: send
    channel:
      $ref: '#/channels/run.finished'
  repair.requested:
    action: send
    channel:
      $ref: '#/channels/repair.requested'
  result.ignored:
    action: send
    channel:
      $ref: '#/channels/result.ignored'
  harness.measured:
    action: send
    channel:
      $ref: '#/channels/harness.measured'
  gate.judged:
    action: send
    channel:
      $ref: '#/channels/gate.judged'
  criteria.judged:
    action: send
    channel:
      $ref: '#/channels/criteria.judged'
  person.decided:
    action: send
    channel:
      $ref: '#/channels/person.decided'
