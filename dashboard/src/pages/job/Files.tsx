// A job's artifacts, a page at a time, and a word on those that have expired.

import { api, body } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Job } from "../../api/types";
import { plural, size } from "../../format";
import { Table } from "../../parts/Table";
import { Card, Digest, Empty, Pager, Time } from "../../parts/basics";
import { route } from "../../route";

const PAGE = 10;

export function Files({ job: { id, finished_at } }: { job: Job }) {
  const cursor = route.value.query.files;
  const read = () =>
    body(api.GET("/api/v1/jobs/{id}/artifacts", { params: { path: { id }, query: { cursor, limit: PAGE } } }));
  const { artifacts = [], expired, next_cursor } = usePoll(["files", id, cursor, finished_at], read, 5000).data ?? {};
  if (artifacts.length === 0 && !expired && !cursor) return null;
  // Relative, since the operator may not have come by way of `public_url`.
  const href = ({ id, url }: { id: string; url: string }) => url.slice(url.lastIndexOf(`files/${id}/`));
  return (
    <Card title="Files">
      <Table
        rows={artifacts}
        id={(file) => file.id}
        columns={[
          [
            "File",
            (file) => (
              <a href={href(file)}>
                <bdi>{file.name}</bdi>
              </a>
            ),
            "wide bare",
          ],
          ["Type", (file) => <bdi>{file.media_type}</bdi>, "extra"],
          ["SHA-256", (file) => <Digest of={file.sha256} />, "extra"],
          ["Size", (file) => size(file.size), "number"],
          ["Expires", (file) => <Time at={file.expires_at} />, "number double"],
        ]}
      />
      {expired && (
        <Empty>
          {plural(expired.count, "file")} expired at <Time at={expired.at} />, when artifact_ttl ran out.
        </Empty>
      )}
      <Pager what="files" name="files" next={next_cursor} />
    </Card>
  );
}
