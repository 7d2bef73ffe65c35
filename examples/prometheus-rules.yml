# Alert rules for Trailbeam's /metrics. docs/alerts.md explains the metrics.
groups:
  - name: trailbeam
    rules:
      # The first half also covers a loss that only time reveals, such as an expiry.
      - alert: SqsWorkLost
        expr: trailbeam_queue_lost_messages > 0 or trailbeam_queue_recent_lost > 0
        labels:
          severity: page
        annotations:
          summary: "{{ $value }} messages left {{ $labels.queue }} with their work not done"
          look: "trailbeam problems --queue {{ $labels.queue }}"

      # This also covers a consumer that has stopped, and polls or sends that fail.
      - alert: SqsProblemOpen
        expr: sum without (severity) (trailbeam_queue_open_problems) > 0
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.queue }} has {{ $value }} open problems"
          look: "trailbeam problems --queue {{ $labels.queue }}"

      - alert: SqsMessagesExpiring
        expr: trailbeam_queue_open_risks{code="messages_expiring"} > 0
        labels:
          severity: page
        annotations:
          summary: "Messages from {{ $labels.queue }} will expire within a day"
          look: "trailbeam problems --queue {{ $labels.queue }} --kind risk"

      - alert: SqsMessagesFailing
        expr: trailbeam_queue_stuck_messages{reason="failing"} > 0
        for: 5m
        labels:
          severity: page
        annotations:
          summary: "{{ $value }} messages keep failing on {{ $labels.queue }}"
          look: "trailbeam stuck --queue {{ $labels.queue }}"

      - alert: SqsMessagesSucceededTwice
        expr: trailbeam_queue_recent_succeeded_twice > 0
        labels:
          severity: page
        annotations:
          summary: "{{ $value }} messages succeeded more than once on {{ $labels.queue }}"
          look: "trailbeam duplicates --queue {{ $labels.queue }}"

      - alert: SqsMessagesPossiblyProcessedTwice
        expr: trailbeam_queue_recent_possibly_processed_twice > 0
        labels:
          severity: ticket
        annotations:
          summary: "The work of {{ $value }} messages may have been done twice on {{ $labels.queue }}"
          look: "trailbeam find --queue {{ $labels.queue }} --finding possibly_processed_twice"

      # The first half covers a DLQ that nobody polls; the second, one that is drained at once.
      - alert: SqsMessagesDeadLettered
        expr: >-
          max without (reason) (trailbeam_queue_stuck_messages{reason="dead_lettered"}) > 0
          or trailbeam_queue_recent_dead_lettered > 0
        labels:
          severity: page
        annotations:
          summary: "{{ $labels.queue }} has {{ $value }} dead letters"
          look: "trailbeam find --queue {{ $labels.queue }} --finding dead_lettered"

      - alert: SqsMessagesOverdue
        expr: trailbeam_queue_overdue_messages > 0
        for: 15m
        labels:
          severity: ticket
        annotations:
          summary: "{{ $value }} messages on {{ $labels.queue }} were neither deleted nor delivered again"
          look: "trailbeam stuck --queue {{ $labels.queue }}"

      - alert: TrailbeamRecordsLost
        expr: trailbeam_recent_lost_records > 0
        labels:
          severity: ticket
        annotations:
          summary: "SDKs of team {{ $labels.team }} dropped {{ $value }} records"
          look: "losses in /api/health"

      - alert: TrailbeamSpansRejected
        expr: increase(trailbeam_ingest_spans_total{result="rejected"}[15m]) > 0
        labels:
          severity: ticket
        annotations:
          summary: "The server is rejecting spans of team {{ $labels.team }}"
          look: "ingest.recent_rejections in /api/health"
