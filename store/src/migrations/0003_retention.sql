-- So that neither a rule nor the log of answers reads a whole history.
CREATE INDEX events_of_rules ON events (agent, kind) WHERE kind GLOB 'rule *';
CREATE INDEX closed_decisions ON decisions (closed_at) WHERE outcome IS NOT NULL;

-- The name of the agent that closed it, once that has been forgotten.
ALTER TABLE tasks ADD COLUMN former_agent TEXT;
