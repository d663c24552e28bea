// A table whose rows become blocks on a narrow screen.

import type { ComponentChildren } from "preact";
import { Empty } from "./basics";

/** On a narrow screen a cell shows its column's name, unless its style is `bare`. An `extra` one is left out there. */
export type Column<Row> = [name: string, cell: (row: Row) => ComponentChildren, style?: string];

interface Props<Row> {
  rows: Row[];
  id: (row: Row, index: number) => string | number;
  columns: Column<Row>[];
  ifNone?: ComponentChildren;
}

export function Table<Row>({ rows, id, columns, ifNone }: Props<Row>) {
  if (rows.length === 0) return ifNone ? <Empty>{ifNone}</Empty> : null;
  return (
    <table>
      <thead>
        <tr>
          {columns.map(([name, , style]) => (
            <th key={name} scope="col" class={style}>
              {name}
            </th>
          ))}
        </tr>
      </thead>
      <tbody>
        {rows.map((row, index) => (
          <tr key={id(row, index)}>
            {columns.map(([name, cell, style]) => (
              <td key={name} class={style} data-label={name}>
                {cell(row)}
              </td>
            ))}
          </tr>
        ))}
      </tbody>
    </table>
  );
}
