-- Ends this host's server processes that have long waited for a synchronous standby. They would wait
-- on after their client has given up, and pile up.
SELECT count(pg_terminate_backend(pid)) > 0 FROM pg_stat_activity
WHERE application_name = current_setting('application_name') AND usename = current_user
    AND wait_event = 'SyncRep' AND query_start < now() - interval '4 seconds'
